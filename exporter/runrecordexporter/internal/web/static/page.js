// The pages work without this script. It adds live updates, local times and keys.

const refreshMS = 1500;
// A page that is slow to build is asked for less often.
const idleFactor = 10;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const indicator = /** @type {HTMLElement} */ (document.getElementById("live"));

/** @type {Record<string, Intl.DateTimeFormat>} */
const timeFormats = {
  clock: new Intl.DateTimeFormat(undefined, { timeStyle: "medium" }),
  moment: new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" }),
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" }),
};

/** @param {ParentNode} root */
function localiseTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const format = timeFormats[time.dataset.format ?? ""];
    if (format) time.textContent = format.format(new Date(time.dateTime));
  }
}

/**
 * Makes `shown` equal to `fresh` while keeping the nodes that are already right,
 * and with them the focus, the selection and what the reader has unfolded.
 * @param {Node} shown
 * @param {Node} fresh
 */
function patch(shown, fresh) {
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown instanceof HTMLFormElement) return;
  if (shown instanceof HTMLDetailsElement) fresh.toggleAttribute("open", shown.open);
  if (shown.isEqualNode(fresh)) return;
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  patchChildren(shown, fresh);
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function patchChildren(shown, fresh) {
  const kinds = Map.groupBy([...shown.childNodes], identity);
  const children = [...fresh.childNodes].map((child) => {
    const kept = kinds.get(identity(child))?.shift();
    if (kept) patch(kept, child);
    return kept ?? child;
  });
  for (const gone of [...kinds.values()].flat()) gone.remove();
  let next = shown.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else shown.insertBefore(child, next);
  }
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key") ?? node.id}` : node.nodeName;
}

async function refresh() {
  const response = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(30_000) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main");
  if (!fresh || response.status >= 500) throw new Error(response.statusText);
  const focused = document.activeElement;
  localiseTimes(fresh);
  patch(main, fresh);
  document.title = page.title;
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

async function stayLive() {
  let pause = refreshMS;
  while (main.hasAttribute("data-live")) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const began = performance.now();
    const stale = await refresh().then(() => false, () => true);
    const text = stale ? "Not updating" : "Live";
    if (indicator.textContent !== text) indicator.textContent = text;
    indicator.classList.toggle("stale", stale);
    pause = stale ? refreshMS : Math.max(refreshMS, idleFactor * (performance.now() - began));
  }
  indicator.textContent = "";
}

/** @param {number} step */
function moveFocus(step) {
  const stops = /** @type {HTMLElement[]} */ ([...main.querySelectorAll("[data-stop]")]);
  const at = stops.findIndex((stop) => stop === document.activeElement);
  stops[Math.min(Math.max(at + step, 0), stops.length - 1)]?.focus();
}

/** @type {Record<string, () => void>} */
const keys = {
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  r: () => document.getElementById("to-runs")?.click(),
  o: () => document.getElementById("to-overview")?.click(),
  "/": () => {
    const filter = main.querySelector("form input:not([type=hidden])");
    filter?.closest("details")?.setAttribute("open", "");
    if (filter instanceof HTMLElement) filter.focus();
  },
};

document.addEventListener("keydown", (event) => {
  const typing = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  const action = keys[event.key];
  if (!action || typing || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});

// Leaves unused filters out of the address.
document.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) {
    if (value === "") formData.delete(name);
  }
}, true);

localiseTimes(document);
indicator.textContent = main.hasAttribute("data-live") ? "Live" : "";
void stayLive();
