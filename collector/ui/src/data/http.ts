import type { Capture, CaptureRequest, Params, Routes } from "./api";
import { type ExportFormat, type Source, SourceError } from "./source";

// The page may sit under any prefix, with or without a last slash.
const API = `${location.origin}${location.pathname.replace(/\/(index\.html)?$/, "")}/api/v1/`;

async function failure(response: Response): Promise<SourceError> {
  // A proxy's error page is not JSON.
  const body = (await response.json().catch(() => null)) as { error?: string } | null;
  const status = `The server answered ${response.status} ${response.statusText}`.trim();
  return new SourceError(body?.error ?? status, response.status);
}

export class HttpSource implements Source {
  readonly formats: ExportFormat[] = ["svg", "html", "pprof", "folded", "speedscope", "firefox"];

  constructor(
    private readonly token: string,
    private readonly onUnauthorized: () => void,
  ) {}

  async get<R extends keyof Routes>(route: R, params: Params, signal?: AbortSignal) {
    const { name = "", id = "", ...rest } = params;
    let path: string = route;
    if (route === "values") path = `labels/${encodeURIComponent(name)}/values`;
    if (route === "capture") path = `captures/${encodeURIComponent(id)}`;
    return (await (await this.send(path, rest, { signal })).json()) as Routes[R];
  }

  async export(format: ExportFormat, params: Params) {
    return (await this.send("profile", { ...params, format }, {})).blob();
  }

  startCapture(request: CaptureRequest) {
    const body = new Blob([JSON.stringify(request)], { type: "application/json" });
    return this.post("captures", {}, body);
  }

  stopCapture(id: string) {
    return this.post(`captures/${encodeURIComponent(id)}/stop`, {});
  }

  upload(file: File) {
    const body = new Blob([file], { type: "application/octet-stream" });
    return this.post("uploads", { name: file.name }, body);
  }

  private async post(path: string, params: Params, body?: Blob) {
    return (await (await this.send(path, params, { method: "POST", body })).json()) as Capture;
  }

  private async send(path: string, params: Params, init: RequestInit): Promise<Response> {
    const url = new URL(API + path);
    for (const [name, value] of Object.entries(params)) {
      if (value) url.searchParams.set(name, value);
    }
    const headers = this.token ? { Authorization: `Bearer ${this.token}` } : undefined;
    const response = await fetch(url, { ...init, headers, cache: "no-store" }).catch(() => {
      throw new SourceError("The server cannot be reached. Check that it is running.", 0);
    });
    if (response.status === 401) this.onUnauthorized();
    if (!response.ok) throw await failure(response);
    return response;
  }
}
