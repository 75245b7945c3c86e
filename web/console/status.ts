import { badge, fill, h, list, setText, type View } from "./dom.ts";
import type { Warning } from "./feed.ts";
import { ask, row, tableCard, whileShown } from "./manage.ts";

interface Use {
  used: number;
  limit: number;
}

interface TenantUse extends Record<"sockets" | "sessions" | "calls" | "subscriptions", Use> {
  name: string;
  requestRate: number;
  attachRate: number;
}

interface NodeStatus {
  id: string;
  version: string;
  problem?: string;
  warnings: Warning[];
  tenants: TenantUse[];
  totalTenants: number;
}

interface Status {
  /** The first is the node that answered. */
  nodes: NodeStatus[];
  /** Null if the event log cannot be read. */
  stored: (Use & { name: string })[] | null;
}

const REFRESH_MS = 2000;
/** From this share of a limit on, its use stands out. */
const NEAR = 0.8;

const count = (n: number) => n.toLocaleString("en");

function size(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(bytes || 1) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

function gauge({ used, limit }: Use, format = count): HTMLElement {
  const figures = `${format(used)} of ${format(limit)}`;
  if (used >= limit) return badge(`${figures}, full`, "bad");
  return used >= NEAR * limit ? badge(`${figures}, nearly full`, "warn") : h("span", "use", figures);
}

/** The operator's view of the whole bridge. */
export function statusView(): View {
  const problem = h("p", { className: "problem", role: "alert" });
  const [nodeRows, tenantRows, storedRows] = [h("tbody"), h("tbody"), h("tbody")];
  const [moreTenants, health] = [h("p", "muted"), h("div", "stack health")];

  const showNodes = list<Omit<NodeStatus, "tenants"> & { own: boolean }>(
    nodeRows,
    ({ id }) => id,
    ({ id, own, version, problem, totalTenants }) =>
      row(
        h("span", "", h("code", "", id), own && " (this one)"),
        version,
        problem ? h("span", "", badge("Not ready", "bad"), ` ${problem}`) : badge("Ready", "good"),
        count(totalTenants),
      ),
  );
  const showTenants = list<TenantUse & { node: string }>(
    tenantRows,
    ({ name, node }) => `${node} ${name}`,
    (use) =>
      row(
        h("div", "", use.name, use.node && h("div", "muted mono", use.node)),
        ...[use.sockets, use.sessions, use.calls, use.subscriptions].map((each) => gauge(each)),
        `Up to ${count(use.requestRate)}`,
        `Up to ${count(use.attachRate)}`,
      ),
  );
  const showStored = list<Use & { name: string }>(
    storedRows,
    ({ name }) => name,
    (use) => row(use.name, gauge(use, size)),
  );

  let lastHealth = "";
  function showHealth({ nodes, stored }: Status): void {
    const faults = nodes.flatMap(({ id, warnings }) =>
      warnings.map(({ message }) => (nodes.length > 1 ? `Node ${id}: ${message}` : message)),
    );
    if (!stored) faults.push("The event log cannot be read just now. The bridge's log says why.");
    const look = JSON.stringify(faults);
    if (look === lastHealth) return;
    lastHealth = look;
    const notices = faults.map((fault) => h("p", "notice bad", fault));
    fill(health, ...notices, !faults.length && h("p", "notice good", "No node reports a fault of the event log."));
  }

  async function load(): Promise<void> {
    try {
      const status = await ask<Status>("GET", "status");
      const { nodes, stored } = status;
      showNodes(nodes.map(({ tenants: _, ...node }, i) => ({ ...node, own: i === 0 })));
      const uses = nodes.flatMap(({ id, tenants }) =>
        tenants.map((use) => ({ ...use, node: nodes.length > 1 ? id : "" })),
      );
      showTenants(uses.sort((a, b) => a.name.localeCompare(b.name)));
      const leftOut = nodes.some(({ tenants, totalTenants }) => totalTenants > tenants.length);
      setText(moreTenants, leftOut ? "Only the tenants that are nearest to a limit are shown." : "");
      showStored(stored ?? []);
      showHealth(status);
      setText(problem, "");
    } catch (thrown) {
      setText(problem, (thrown as Error).message);
    }
  }

  const limits = ["Hosts", "Sessions", "Calls in flight", "Subscriptions", "Requests a second", "Attaches a second"];
  const content = h(
    "div",
    "",
    h(
      "header",
      "page-head",
      h("div", "", h("h1", "", "Status"), h("p", "muted", "The whole bridge, across its tenants.")),
    ),
    h(
      "div",
      "stack",
      problem,
      tableCard("Nodes", "Those that this node can reach.", ["Node", "Version", "State", "Tenants in use"], nodeRows),
      tableCard(
        "Tenants",
        "Those in use. Each node counts these limits by itself.",
        ["Tenant", ...limits],
        tenantRows,
        moreTenants,
      ),
      tableCard(
        "Event log",
        "Past a tenant's limit, its oldest events are dropped.",
        ["Tenant", "Stored"],
        storedRows,
        health,
      ),
    ),
  );
  const element = h("div");
  const follow = whileShown(element, REFRESH_MS, load);
  return {
    element,
    update() {
      if (!element.firstChild) element.append(content); // Most visits never open this view.
      follow();
    },
  };
}
