// Where the views get their data: a collector, or the profiles inside the page.
import { inTermsOfControls } from "../text/controls";
import type { Capture, CaptureRequest, Params, Routes } from "./api";

export type ExportFormat = "svg" | "html" | "pprof" | "folded" | "speedscope" | "firefox";

export interface Source {
  get<R extends keyof Routes>(route: R, params: Params, signal?: AbortSignal): Promise<Routes[R]>;

  readonly formats: ExportFormat[];
  export(format: ExportFormat, params: Params): Promise<Blob>;

  /** Only where the status has `can_capture` and `can_upload`. */
  startCapture(request: CaptureRequest): Promise<Capture>;
  stopCapture(id: string): Promise<Capture>;
  upload(file: File): Promise<Capture>;
}

/** `status` is HTTP's, or 0 when there was no answer. */
export class SourceError extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

/** Any failure, as the reader is told of it. */
export function asSourceError(error: unknown): SourceError {
  if (error instanceof SourceError) {
    return new SourceError(inTermsOfControls(error.message), error.status);
  }
  return new SourceError(error instanceof Error ? error.message : String(error), 0);
}
