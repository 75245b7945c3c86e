import { callsView } from "./calls.ts";
import { conversationsView } from "./conversations.ts";
import { button, fill, h, setText } from "./dom.ts";
import { bridge, follow } from "./feed.ts";
import { hostsView } from "./hosts.ts";
import { currentPass, endRetiredPasses, logIn, PASS_KEY } from "./login.ts";
import { finishLogout, loginPage, logOut } from "./loginpage.ts";
import { pairingsView, requestsView } from "./pairing.ts";
import { patternsView } from "./patterns.ts";
import { refusalsView } from "./refusals.ts";
import { setupView, updateSteps } from "./setup.ts";
import { ignoreRepeats } from "./slips.ts";
import { statusView } from "./status.ts";
import { themeButton } from "./theme.ts";
import { tokensView } from "./tokens.ts";

const hosts = hostsView();
const requests = requestsView();

const pages = [
  { id: "hosts", title: "Hosts", view: hosts, count: () => bridge.totalHosts },
  {
    id: "calls",
    title: "Calls",
    view: callsView(),
    count: () => bridge.calls.filter((c) => c.outcome === "running").length,
  },
  { id: "conversations", title: "Conversations", view: conversationsView(), count: () => 0 },
  { id: "patterns", title: "Patterns", view: patternsView(), count: () => 0 },
  { id: "refusals", title: "Refusals", view: refusalsView(), count: () => bridge.refusals.length },
  { id: "pairing", title: "Pairing", view: pairingsView(requests.suggest), count: () => bridge.pairings.length },
  { id: "tokens", title: "Tokens", view: tokensView(), count: () => 0 },
  { id: "status", title: "Status", view: statusView(), count: () => 0 },
  { id: "setup", title: "Set up", view: setupView(), count: () => 0 },
].map((page) => {
  const counter = h("span", `count ${page.id}`);
  return { ...page, counter, link: h("a", { href: `#${page.id}` }, page.title, counter) };
});

const nav = h("nav", "", ...pages.map(({ link }) => link));
const status = h("span", { role: "status" });
const tenant = h("span", "badge tenant");
const leave = button("Log out", logOut, "quiet small");
const lost = h("p", "notice bad lost", "The bridge cannot be reached. This is what it last showed; trying again.");
const badLink = h("p", { className: "notice bad bad-link", role: "alert" });
const gate = h("div");
const warnings = h("p", "notice bad warnings");
warnings.role = "alert";
const inside = h("div", "", warnings, requests.element, ...pages.map(({ view }) => view.element));
const brand = h("span", "brand", h("img", { src: "console/icon.svg", alt: "" }), "mcpbridge");
document.body.append(
  h("header", "top", brand, nav, h("div", "end", tenant, status, themeButton(), leave)),
  h("main", "", lost, badLink, gate, inside),
);

let loginProblem: string | undefined;
let heard = false;

function update(): void {
  const { link } = bridge;
  heard = link === "live" || (heard && link !== "locked");
  const words = { connecting: "Connecting", live: "Live", lost: "Offline", locked: "Logged out" };
  setText(status, words[link]);
  status.className = `link ${link}`;
  nav.hidden = inside.hidden = !heard;
  leave.hidden = !heard || !bridge.auth;
  tenant.hidden = leave.hidden;
  setText(tenant, bridge.user ? `${bridge.user} in ${bridge.tenant}` : `Tenant ${bridge.tenant}`);
  const stillAs = heard ? ` This is still your earlier login: ${tenant.textContent}.` : "";
  setText(badLink, loginProblem && link !== "locked" ? loginProblem + stillAs : "");
  updateSteps();
  lost.hidden = link !== "lost";
  warnings.hidden = bridge.warnings.length === 0;
  setText(warnings, bridge.warnings.map(({ message }) => message).join("\n"));
  if (link !== "locked") fill(gate);
  else fill(gate, loginPage(loginProblem));

  const allowed: Record<string, boolean> = { pairing: bridge.pairing, tokens: bridge.auth, status: bridge.operator };
  const offered = pages.filter(({ id }) => allowed[id] ?? true);
  const current = offered.find(({ id }) => location.hash === `#${id}`) ?? pages[0];
  for (const page of pages) {
    page.link.hidden = !offered.includes(page);
    page.view.element.hidden = page !== current;
    page.link.ariaCurrent = page === current ? "page" : null;
    setText(page.counter, String(page.count() || ""));
  }
  current?.view.update();
  requests.update();
  document.title = `${bridge.requests.length ? "Pairing request" : current?.title} · mcpbridge`;
}

/** Takes what a link carries out of the address, and so out of the history. It reports whether it logged in. */
async function readLink(): Promise<boolean> {
  const link = new URLSearchParams(location.hash.slice(1));
  const [login, pair] = [link.get("login"), link.get("pair")];
  if (login || pair) history.replaceState(null, "", "#hosts");
  if (pair) requests.suggest(pair);
  loginProblem = login ? await logIn(login) : undefined;
  void endRetiredPasses();
  return !!login;
}

addEventListener("hashchange", async () => ((await readLink()) ? follow(update) : update()));
addEventListener("storage", ({ key }) => {
  if (key !== PASS_KEY) return;
  loginProblem = undefined; // Another tab has logged in or out.
  if (currentPass()) follow(update);
  else void finishLogout();
});
addEventListener("keydown", (event) => {
  const typing = (event.target as Element).closest("input, textarea, select");
  if (event.key !== "/" || typing || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  location.hash = "#hosts";
  update();
  hosts.search();
});

ignoreRepeats();
update();
await readLink();
follow(update);
