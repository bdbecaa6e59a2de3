// Asks each second whether the store has changed, and then brings this page up to date in place.
const light = document.getElementById("live");
const identity = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? node.getAttribute?.("class") ?? ""}`;

// Elements are kept wherever they can be, and with them their scroll, focus, selection and what was typed.
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const places = new Map([...old.childNodes].map((node, place) => [node, place]));
  const unused = Map.groupBy(places.keys(), identity);
  const children = [...fresh.childNodes].map((node) => {
    const kept = unused.get(identity(node))?.shift();
    if (kept) update(kept, node);
    return kept ?? node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  // An element that is moved loses its scroll, so those that are already in order stay, and the rest go around them.
  let [last, reached] = [null, -1];
  for (const node of children) {
    const next = last ? last.nextSibling : old.firstChild;
    if (node.nodeType === Node.ELEMENT_NODE && places.get(node) > reached) reached = places.get(node);
    else if (node !== next) old.insertBefore(node, next);
    last = node;
  }
}

async function refresh() {
  const main = document.querySelector("main");
  if ((await (await fetch("/version")).text()) === main.dataset.version) return;
  const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
  const focused = document.activeElement;
  update(main, page.querySelector("main"));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  document.title = page.title;
}

async function watch() {
  const started = performance.now();
  try {
    if (!document.hidden) await refresh();
    [light.textContent, light.className] = ["live", "tag good"];
  } catch {
    [light.textContent, light.className] = ["offline", "tag warn"];
  }
  // A page that is slow to make is asked for less often, so that a run keeps its machine.
  setTimeout(watch, Math.max(1000, 5 * (performance.now() - started)));
}
setTimeout(watch, 1000);

// After Back, a browser puts back what was last typed, which is the filter of the page that was left.
addEventListener("pageshow", () => document.querySelector("form")?.reset());
