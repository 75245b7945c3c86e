import { bridgeFlags, machine } from "./commands.ts";
import { type Child, copyable, fill, h, type View } from "./dom.ts";
import { bridge } from "./feed.ts";
import { type AgentSetup, agentSetups, pageSource, publishCommand, TOKEN } from "./snippets.ts";

const step = (title: string, ...body: Child[]) => h("section", "card step", h("h2", "", title), ...body);

const redraws: (() => void)[] = [];
let drawnFor = "";

/** Returns a list of steps that updateSteps draws, since their commands depend on who has logged in. */
function steps(draw: () => Child[]): HTMLElement {
  const element = h("div", "stack");
  redraws.push(() => fill(element, ...draw()));
  return element;
}

/** Draws every list of steps, once the login is known and whenever that changes. */
export function updateSteps(): void {
  const { tenant, user, auth, pairing, mints } = bridge;
  const login = JSON.stringify([tenant, user, auth, pairing, mints]);
  if (!tenant || login === drawnFor) return;
  drawnFor = login;
  for (const redraw of redraws) redraw();
}

/** Whether the commands need no variable. The token file is the operator's, who can act in any tenant but as no user. */
const findsToken = () => !bridge.auth || (machine.tokenFile && !bridge.user);

function tokenAdvice(): Child[] {
  const { user, mints } = bridge;
  return [
    "set ",
    h("code", "", TOKEN),
    user ? " to a token of your own" : " to a token of this tenant",
    ", such as the one that you asked for the login link with.",
    mints && h("span", "", " You can make another under ", h("a", { href: "#tokens" }, "Tokens"), "."),
  ];
}

const tokenStep = () =>
  !findsToken() &&
  step("Set a token first", h("p", "", "In your shell, and where the agent starts, ", ...tokenAdvice()));

function hostSteps(): Child[] {
  if (bridge.auth && !bridge.pairing)
    return [step("Attach a host", h("p", "muted", "Your login may not attach hosts."))];
  const admission = bridge.pairing
    ? "It will show a code. Follow its link, and approve it here."
    : "Pages cannot pair with this cluster, so its nodes need --allow-origin with the page's origin.";
  return [
    step(
      "Publish an MCP server",
      h(
        "p",
        "muted",
        "Any stdio server will do. This one gives agents the files of the current directory, for as long as it runs.",
      ),
      copyable(publishCommand(bridge)),
    ),
    step(
      "Or host a tool in a web page",
      h("p", "muted", `Paste this into a page that you serve. ${admission}`),
      copyable(pageSource),
    ),
  ];
}

/** What is shown while no host is attached. */
export const firstStep = () =>
  h(
    "div",
    "stack narrow",
    h(
      "header",
      "welcome",
      h(
        "p",
        { className: "path", ariaHidden: "true" },
        ...["agent", "bridge", "host"].map((part) => h("span", part, part)),
      ),
      h("h1", "", "The bridge is running. Attach your first host."),
      h(
        "p",
        "muted",
        "A host is a program or page that dials in and offers tools. It appears here as soon as it does.",
      ),
    ),
    steps(() => [
      tokenStep(),
      step(
        "Connect your agents",
        h("p", "muted", "This offers to add the bridge to each agent that it finds. It is needed only once."),
        copyable(`bridge-client connect${bridgeFlags(bridge)}`),
      ),
      ...hostSteps(),
    ]),
    h(
      "p",
      "muted centred",
      "The ",
      h("a", { href: "#setup" }, "other ways to connect an agent"),
      " include HTTP. If a host does not appear, look at the ",
      h("a", { href: "#refusals" }, "refusals"),
      ".",
    ),
  );

const agentSteps = ({ connect, http }: AgentSetup): Child[] => [
  h("p", "where", "Recommended: run this where the agent is installed, and restart the agent"),
  copyable(connect),
  h("p", "where", "That adds one entry to the agent's config. To check it, run"),
  copyable(`bridge-client doctor${bridgeFlags(bridge)}`),
  http &&
    h(
      "details",
      "",
      h("summary", "", "Or connect over HTTP, without bridge-client"),
      h("p", "where", http.where),
      copyable(http.text),
    ),
];

function agentStep(): HTMLElement {
  const config = h("div", "agent-steps");
  const options = agentSetups(bridge, bridge.auth).map((agent, i) => {
    const onchange = () => fill(config, ...agentSteps(agent));
    if (i === 0) onchange();
    return h("label", "", h("input", { type: "radio", name: "agent", checked: i === 0, onchange }), agent.title);
  });
  const choices = h("fieldset", "segments", h("legend", "unseen", "Agent"), ...options);
  const elsewhere = h("p", "muted", "Over HTTP, or from another machine or account, ", ...tokenAdvice());
  return step("Connect an agent", choices, config, bridge.auth && findsToken() && elsewhere);
}

export function setupView(): View {
  const about = h("p", "muted", "An agent needs one entry for the bridge. Hosts can then come and go.");
  const head = h("header", "page-head", h("div", "", h("h1", "", "Set up"), about));
  const body = steps(() => [tokenStep(), agentStep(), ...hostSteps()]);
  return { element: h("div", "narrow", head, body), update: updateSteps };
}
