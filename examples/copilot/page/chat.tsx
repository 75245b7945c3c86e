import { useConnection } from "mcpbridge/react";
import { type SubmitEvent, useState } from "react";
import { api } from "./api.ts";

type Turn = { fromUser: boolean; text: string; tools?: string[] };

const scrollTo = (element: Element | null) => void element?.scrollIntoView({ block: "nearest" });

export function Chat({ model }: { model: string }) {
  const { state, error, instance } = useConnection();
  const [turns, setTurns] = useState<Turn[]>([]);
  const [draft, setDraft] = useState("");
  const [working, setWorking] = useState(false);
  const [problem, setProblem] = useState("");

  async function send(event: SubmitEvent) {
    event.preventDefault();
    const sent = [...turns, { fromUser: true, text: draft }];
    setTurns(sent);
    setDraft("");
    setProblem("");
    setWorking(true);
    try {
      // The instance is what brings the agent's calls to this tab, and not to another of the user's.
      setTurns([...sent, await api<Turn>("chat", { instance, turns: sent })]);
    } catch (error) {
      setProblem((error as Error).message);
    }
    setWorking(false);
  }

  const ready = working ? "Working…" : "Ready";
  return (
    <section aria-label="Copilot">
      <h2>Copilot</h2>
      <small>{model}</small>
      <ol aria-live="polite">
        {turns.map(({ fromUser, text, tools }, index) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: turns are only ever appended
          <li key={index} className={fromUser ? "user" : "agent"} ref={scrollTo}>
            {tools && <small>Called {tools.join(", ")}</small>}
            <p>{text}</p>
          </li>
        ))}
      </ol>
      <p role="alert">{problem}</p>
      <small role="status">{state === "attached" ? ready : (error?.message ?? "Connecting…")}</small>
      <form onSubmit={send}>
        <input
          aria-label="Message"
          placeholder="add Buy tea"
          value={draft}
          onChange={(e) => setDraft(e.target.value)}
        />
        <button type="submit" disabled={working || state !== "attached" || !draft.trim()}>
          Send
        </button>
      </form>
    </section>
  );
}
