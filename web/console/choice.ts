import { bridge, type Host } from "./feed.ts";
import { type Offer, sameOffer } from "./job.ts";
import { kinds } from "./kinds.ts";
import { type Panel, toolPanel } from "./tool.ts";

const areNamesakes = (a: Host, b: Host) => a.name === b.name && a.location === b.location && a.user === b.user;

/** What the user has chosen under Hosts. It follows its host through a restart. */
export class Choice {
  host: Host;
  offer: Offer;
  readonly panel: Panel;
  /** The keys of the instances that ran beside the host. None of them is the host restarted. */
  #siblings: string[] = [];
  #hasRestarted = false;

  constructor(host: Host, offer: Offer) {
    this.host = host;
    this.offer = offer;
    this.panel = toolPanel(host, offer);
    this.#noteSiblings();
  }

  /** Takes what is typed along to the same offer of another instance. It reports whether this is such an offer. */
  switchTo(host: Host, offer: Offer): boolean {
    if (host.name !== this.host.name || !sameOffer(offer, this.offer)) return false;
    if (host.key !== this.host.key) this.panel.clear();
    this.host = host;
    this.#hasRestarted = false;
    this.#noteSiblings();
    return true;
  }

  /** Moves to a new instance of the host, if one has come since the chosen one dropped. */
  followRestart(): void {
    const present = bridge.hosts.find(({ key }) => key === this.host.key);
    this.host = present ?? this.host;
    if (present && present.state !== "reloading") {
      this.#noteSiblings();
      return;
    }
    const successor = bridge.hosts.find(
      (other) => areNamesakes(other, this.host) && other.state === "ready" && !this.#siblings.includes(other.key),
    );
    if (successor) {
      this.host = successor;
      this.#hasRestarted = true;
    }
  }

  /** Updates the panel with what the host offers now, which is undefined if that is not known. */
  update(offers: Offer[] | undefined): void {
    const current = offers?.find((each) => sameOffer(each, this.offer) && !each.withheld);
    this.offer = current ?? this.offer;
    this.panel.update(this.host, this.offer, this.#notice(!!offers && !current));
  }

  #notice(isRemoved: boolean): string {
    if (!bridge.hosts.some(({ key }) => key === this.host.key)) return "This host has left.";
    if (isRemoved) return `The host no longer offers this ${kinds[this.offer.kind].label.toLowerCase()}.`;
    return this.#hasRestarted ? `The host is back as instance ${this.host.instance}, which is now the chosen one.` : "";
  }

  #noteSiblings(): void {
    const others = bridge.hosts.filter((other) => areNamesakes(other, this.host) && other.key !== this.host.key);
    this.#siblings = others.map(({ key }) => key);
  }
}
