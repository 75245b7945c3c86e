// The boxes that the library shows in a page. Their styles are set through the DOM, which a page's
// Content-Security-Policy allows.

/** How often a box checks whether the page has opened or closed a modal dialog. No event tells of all of those. */
const PLACE_EVERY_MS = 200;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  style: string,
  ...children: (Node | string)[]
) {
  const made = document.createElement(tag);
  made.style.cssText = style;
  made.append(...children);
  return made;
}

export function button(label: string, onclick: (event: MouseEvent) => void) {
  const style = "font:inherit;min-height:44px;padding:0 18px;margin:12px 8px 0 0;cursor:pointer";
  const made = element("button", `${style};background:none;border:1px solid #888;border-radius:8px`, label);
  made.onclick = onclick;
  made.onmousedown = (event) => event.preventDefault(); // A click leaves the focus where the user was typing.
  return made;
}

/** Returns the page's topmost modal dialog. Its backdrop is what covers the corner of the window. */
function topModalDialog(root: DocumentOrShadowRoot = document): Element | null | undefined {
  const hit = root.elementFromPoint(0, 0);
  const inner = hit?.shadowRoot;
  return (inner && inner !== root && topModalDialog(inner)) || hit?.closest("dialog:modal");
}

/**
 * Shows a box until signal is aborted. The box is out of reach of the page's style sheets, and takes no focus.
 * onAppear is called each time that the box is put before the user, which may be more than once.
 */
export function showBox(
  heading: string,
  placement: string,
  children: Node[],
  signal: AbortSignal,
  onAppear?: (box: HTMLElement) => void,
): void {
  const title = element("strong", "font-size:15px", heading);
  const box = element(
    "div",
    "color-scheme:light dark;color:CanvasText;background:Canvas;font:14px/1.5 system-ui,sans-serif;position:fixed;" +
      "z-index:2147483647;padding:16px 20px;box-sizing:border-box;border:1px solid #8886;border-radius:12px;" +
      `box-shadow:0 8px 32px #0004;overflow-wrap:anywhere;max-width:90vw;max-height:90vh;outline:0;${placement}`,
    title,
    ...children,
  );
  title.ariaLive = "assertive";
  Object.assign(box, { role: "dialog", ariaLabel: heading, popover: "manual", tabIndex: -1 });
  const holder = element("div", "all:initial;display:contents");
  holder.attachShadow({ mode: "open" }).append(box);
  holder.onclick = (event) => event.stopPropagation(); // The page's dialog would take it for a click outside itself.

  // All that lies outside a modal dialog is inert, so the box must be within it, and above it as a popover.
  const place = () => {
    const parent = topModalDialog() ?? document.documentElement;
    if (holder.parentNode === parent) return;
    parent.append(holder);
    box.showPopover?.();
    onAppear?.(box);
  };
  place();
  const timer = setInterval(place, PLACE_EVERY_MS);
  signal.addEventListener("abort", () => {
    clearInterval(timer);
    holder.remove();
  });
}
