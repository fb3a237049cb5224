import type { ComponentChildren, HTMLAttributes } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { traceSelector } from "../data/traces";
import { useApp } from "../state/context";
import { go, hrefOf, type Patch, readState, showingTrace } from "../state/url";
import { useDraft } from "./hooks";
import { Icon, type IconName } from "./Icon";

export function Link({ to, ...rest }: { to: Patch } & HTMLAttributes<HTMLAnchorElement>) {
  return <a href={hrefOf(useApp().state, to)} {...rest} />;
}

export function IconButton(props: { icon: IconName; label: string; onClick: () => void }) {
  const { icon, label, onClick } = props;
  return (
    <button type="button" class="square" aria-label={label} title={label} onClick={onClick}>
      <Icon name={icon} />
    </button>
  );
}

export function Toggle(props: {
  on: boolean;
  /** Gets the URL's spelling of the new state. */
  onChange: (value: "1" | "") => void;
  title?: string;
  children: ComponentChildren;
}) {
  const { on, onChange, ...rest } = props;
  return (
    <button type="button" aria-pressed={on} onClick={() => onChange(on ? "" : "1")} {...rest} />
  );
}

interface Choices {
  label: string;
  value: string;
  options: (readonly [value: string, name: string, hint?: string])[];
  onChange: (value: string) => void;
}

export function Segments({ label, value, options, onChange }: Choices) {
  return (
    <div class="segments" role="group" aria-label={label}>
      {options.map(([one, name, hint]) => (
        <button
          key={one}
          type="button"
          title={hint}
          aria-pressed={one === value}
          onClick={() => onChange(one)}
        >
          {name}
        </button>
      ))}
    </div>
  );
}

/** Always offers the present value, which a link may have set to anything. */
export function Select(props: Choices & { disabled?: boolean }) {
  const { label, value, options, disabled, onChange } = props;
  const all = options.some(([one]) => one === value) ? options : [...options, [value, value]];
  return (
    <span class="select">
      <select
        aria-label={label}
        title={label}
        value={value}
        disabled={disabled}
        onChange={(event) => onChange(event.currentTarget.value)}
      >
        {all.map(([one, name]) => (
          <option key={one} value={one}>
            {name}
          </option>
        ))}
      </select>
      <Icon name="down" />
    </span>
  );
}

/** Commits on Enter, or on leaving the field. */
export function Field(props: {
  label: string;
  value: string;
  placeholder?: string;
  onCommit: (value: string) => void;
}) {
  const [draft, setDraft] = useDraft(props.value);
  return (
    <label class="field">
      {props.label}
      <input
        class="code"
        value={draft}
        placeholder={props.placeholder}
        spellcheck={false}
        onInput={(event) => setDraft(event.currentTarget.value)}
        onChange={(event) => props.onCommit(event.currentTarget.value)}
      />
    </label>
  );
}

/** The field that "/" goes to. A trace's id, or a traceparent, opens that trace. */
export function SearchField(props: {
  label: string;
  value: string;
  invalid?: boolean;
  onInput: (value: string) => void;
  onEnter?: () => void;
}) {
  return (
    <label class="search">
      <Icon name="search" />
      <input
        type="search"
        data-key="/"
        aria-label={props.label}
        aria-invalid={props.invalid}
        placeholder={props.label}
        spellcheck={false}
        value={props.value}
        onInput={({ currentTarget }) => {
          const trace = traceSelector(currentTarget.value);
          if (trace) currentTarget.value = "";
          if (trace) go({ ...showingTrace(readState(), trace), search: "" });
          else props.onInput(currentTarget.value);
        }}
        onKeyDown={(event) => {
          if (event.key === "Enter") props.onEnter?.();
        }}
      />
    </label>
  );
}

/** A button that opens a panel. Escape, or a click or focus elsewhere, closes it. */
export function Popover(props: {
  label: ComponentChildren;
  /** The accessible name, where `label` does not give a steady one. */
  name?: string;
  class?: string;
  children: (close: () => void) => ComponentChildren;
}) {
  const [open, setOpen] = useState(false);
  const anchor = useRef<HTMLDivElement>(null);
  const panel = useRef<HTMLDivElement>(null);
  const close = () => {
    setOpen(false);
    anchor.current?.querySelector("button")?.focus();
  };

  useEffect(() => {
    if (!open) return undefined;
    const leave = ({ target }: Event) => {
      if (!anchor.current?.contains(target as Node)) setOpen(false);
    };
    const listening = new AbortController();
    addEventListener("pointerdown", leave, listening);
    addEventListener("focusin", leave, listening);
    return () => listening.abort();
  }, [open]);

  useLayoutEffect(() => {
    // It hangs from the button's right edge, unless that would put it off the screen.
    const element = panel.current;
    if (element && element.getBoundingClientRect().left < 0) element.classList.add("from-left");
  }, [open]);

  return (
    <div
      class="anchor"
      ref={anchor}
      onKeyDown={(event) => {
        if (event.key === "Escape") close();
      }}
    >
      <button
        type="button"
        class={props.class}
        aria-label={props.name}
        title={props.name}
        aria-expanded={open}
        onClick={() => setOpen(!open)}
      >
        {props.label}
      </button>
      {open && (
        <div class="popover" ref={panel}>
          {props.children(close)}
        </div>
      )}
    </div>
  );
}
