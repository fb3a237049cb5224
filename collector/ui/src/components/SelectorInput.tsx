import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Params } from "../data/api";
import { asSelector, slotAt } from "../data/selector";
import { traceSelector } from "../data/traces";
import { useQuery } from "../state/query";
import { useDraft } from "./hooks";

const MAX_CHOICES = 50;

/** A label selector that completes names and values. It commits on Enter, or on leaving. */
export function SelectorInput(props: {
  label: string;
  value: string;
  placeholder?: string;
  /** The times and capture whose labels are offered. */
  within: Params;
  invalid?: boolean;
  onCommit: (selector: string) => void;
}) {
  const id = useId();
  const input = useRef<HTMLInputElement>(null);
  const [draft, setDraft] = useDraft(props.value);
  const [cursor, setCursor] = useState<number | null>(null);
  const [active, setActive] = useState(-1);

  const slot = cursor === null ? null : slotAt(draft, cursor);
  const found = useQuery(
    slot?.label ? "values" : "labels",
    slot && { ...props.within, query: slot.context, name: slot.label },
  );
  const prefix = slot?.prefix.toLowerCase() ?? "";
  const choices = (found.loading ? [] : (found.data ?? []))
    .filter((choice) => choice.toLowerCase().includes(prefix))
    .sort((a, b) => Number(b.startsWith(prefix)) - Number(a.startsWith(prefix)))
    .slice(0, MAX_CHOICES);

  const commit = (text: string) => {
    setCursor(null);
    const selector = traceSelector(text) || asSelector(text.trim());
    setDraft(selector);
    props.onCommit(selector);
  };
  const choose = (choice: string) => {
    if (!slot || !input.current) return;
    const [text, place] = slot.fill(choice);
    input.current.value = text;
    input.current.setSelectionRange(place, place);
    setDraft(text);
    setActive(-1);
    if (slot.label) commit(text);
    else setCursor(place);
  };
  const follow = ({ currentTarget }: { currentTarget: HTMLInputElement }) => {
    setDraft(currentTarget.value);
    setCursor(currentTarget.selectionStart);
    setActive(-1);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const step = event.key === "ArrowDown" ? 1 : event.key === "ArrowUp" ? -1 : 0;
    if (step !== 0) {
      setCursor(input.current?.selectionStart ?? null);
      setActive(Math.max(-1, Math.min(active + step, choices.length - 1)));
    } else if (event.key === "Escape") {
      setCursor(null);
    } else if (event.key === "Tab" && choices.length > 0 && (active >= 0 || prefix)) {
      choose(choices[Math.max(active, 0)]);
    } else if (event.key === "Enter") {
      if (active >= 0 && active < choices.length) choose(choices[active]);
      else commit(input.current?.value ?? draft);
    } else {
      if (/^(Arrow|Home|End)/.test(event.key)) setCursor(null);
      return;
    }
    event.preventDefault();
  };
  useLayoutEffect(() => {
    document.getElementById(`${id}-${active}`)?.scrollIntoView({ block: "nearest" });
  }, [id, active]);

  return (
    <div class="anchor selector">
      <input
        ref={input}
        class="code"
        role="combobox"
        data-key="s"
        aria-label={props.label}
        aria-invalid={props.invalid}
        aria-expanded={choices.length > 0}
        aria-controls={id}
        aria-activedescendant={active >= 0 ? `${id}-${active}` : undefined}
        placeholder={props.placeholder ?? 'Everything, or {namespace="shop",pod=~"cart-.*"}'}
        autocomplete="off"
        spellcheck={false}
        value={draft}
        onInput={follow}
        onClick={follow}
        onKeyDown={onKeyDown}
        onBlur={() => (draft === props.value ? setCursor(null) : commit(draft))}
      />
      {choices.length > 0 && (
        <ul
          id={id}
          class="popover from-left choices code"
          role="listbox"
          tabIndex={-1}
          onMouseDown={(event) => event.preventDefault()}
        >
          {choices.map((choice, i) => (
            <li
              key={choice}
              id={`${id}-${i}`}
              role="option"
              aria-selected={i === active}
              onClick={() => choose(choice)}
            >
              {choice}
            </li>
          ))}
        </ul>
      )}
    </div>
  );
}
