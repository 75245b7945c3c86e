import type { Json } from "../src/protocol.ts";
import { badge, button, type Child, clock, fill, h, list, plural, setText } from "./dom.ts";
import type { Job } from "./job.ts";
import { asObject, asText } from "./json.ts";
import { compact, sourceAt } from "./source.ts";
import { subscribe } from "./stream.ts";

/** Each kind has its own limit, so that a flood of events or errors cannot push out a gap. */
const MOST = { event: 200, gap: 50, error: 50 };
const MAX_TEXT = 2000;
const REDRAW_MS = 100;

const causes = new Map([
  ["truncated", "The host no longer had the events."],
  ["no_replay", "The subscription broke, and the host cannot replay."],
  ["instance_changed", "Another instance of the host took over."],
  ["not_subscribed", "The bridge was not subscribed."],
  ["event_refused", "An event was too large or malformed, or did not fit its schema."],
  ["retention", "The events have left the bridge's log."],
  ["rerouted", "The events now come from another host or instance, or from another log."],
]);

type Line = { at: string } & (
  | { kind: "event" | "error"; text: string }
  | { kind: "gap"; cause: string; from: string; to: string }
);
type Numbered = Line & { number: number };

/** What is kept is copied, since a slice would keep the whole string in memory. */
const cut = (text: string) =>
  text.length > MAX_TEXT
    ? `${[...text.slice(0, MAX_TEXT)].join("")}… and ${text.length - MAX_TEXT} more characters`
    : text;

const describe = ({ message, code }: Json) => cut(asText(message)) + (typeof code === "number" ? ` (${code})` : "");

function interval(from: string, to: string): Child[] {
  if (!from && !to) return ["Events may be missing; it is not known from when."];
  return ["Events may be missing", from && " from ", from && clock(from), to && " until ", to && clock(to), "."];
}

function draw(line: Line): HTMLElement {
  const row = (className: string, ...body: Child[]) => h("li", className, clock(line.at), h("div", "", ...body));
  if (line.kind === "gap") {
    const why = causes.get(line.cause);
    const title = h("strong", "", `Gap: ${line.cause.replaceAll("_", " ") || "unknown cause"}`);
    return row("gap notice warn", title, h("p", "", why && `${why} `, ...interval(line.from, line.to)));
  }
  if (line.kind === "event") return row("event", h("code", "", line.text));
  return row("error notice bad", h("strong", "", "Error: the bridge tries again"), h("p", "", line.text));
}

/** Subscribes, and shows in the job's output what comes, newest first. It resolves when the subscription is over. */
export async function watch(job: Job): Promise<void> {
  const { output, control } = job;
  const stop = button("Stop", () => control.abort(), "small");
  const state = h("span", { role: "status" });
  const [tally, gaps, ended] = [h("span", "muted"), badge("", "warn"), h("p", "notice bad")];
  const timeline = h("ol", { className: "timeline", tabIndex: 0, ariaLabel: "Newest first" });
  const show = list<Numbered>(timeline, ({ number }) => String(number), draw);
  const kept: Record<Line["kind"], Numbered[]> = { event: [], gap: [], error: [] };
  const seen = { event: 0, gap: 0, error: 0 };
  let timer: ReturnType<typeof setTimeout> | undefined;

  const say = (text: string, tone = "") => {
    state.className = `badge ${tone}`;
    setText(state, text);
  };
  const redraw = () => {
    clearTimeout(timer);
    timer = undefined;
    show(
      Object.values(kept)
        .flat()
        .sort((a, b) => b.number - a.number),
    );
    setText(tally, plural(seen.event, "event") + (seen.event > MOST.event ? `, the last ${MOST.event} shown` : ""));
    setText(gaps, seen.gap ? plural(seen.gap, "gap") : "");
  };
  const add = (line: Line) => {
    const lines = kept[line.kind];
    seen[line.kind]++;
    if (lines.push({ ...line, number: seen.event + seen.gap + seen.error }) > MOST[line.kind]) lines.shift();
    timer ??= setTimeout(redraw, REDRAW_MS);
  };
  say("Subscribing", "busy");
  redraw();
  fill(output, h("div", "status", state, tally, gaps, stop), ended, timeline);

  const error = await subscribe(job, {
    interrupted: () => say("Reconnecting", "busy"),
    notified(kind, { timestamp, truncated, error, _meta }, source) {
      const at = new Date().toISOString();
      say("Watching", "good");
      if (kind === "event") {
        const data = compact(sourceAt(source, "params", "data") ?? "{}");
        add({ kind, at: asText(timestamp).slice(0, 64) || at, text: cut(data) });
      } else if (kind === "error") {
        add({ kind, at, text: describe(asObject(error)) });
      } else if (truncated === true) {
        const { cause, from, to } = asObject(asObject(_meta)["mcpbridge/gap"]);
        add({ kind: "gap", at, cause: asText(cause), from: asText(from), to: asText(to) });
      }
    },
  });

  if (document.activeElement === stop) output.focus();
  stop.remove();
  redraw();
  say(error ? "Ended" : "Stopped", error && "bad");
  if (error) fill(ended, describe(error) || "The bridge ended the subscription.");
}
