// Asks each second whether the store has changed, and then takes this page anew.
const light = document.getElementById("live");
const isInUse = () => document.activeElement?.closest("form") || !getSelection().isCollapsed;
let edited = false;
addEventListener("input", () => (edited = true));

async function refresh() {
  const old = document.querySelector("main");
  const version = await (await fetch("/version")).text();
  if (version === old.dataset.version || edited || isInUse()) return;
  const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
  const fresh = page.querySelector("main");
  for (const part of fresh.querySelectorAll("details[id]")) part.open = document.getElementById(part.id)?.open ?? part.open;
  if (fresh.innerHTML === old.innerHTML) old.dataset.version = fresh.dataset.version;
  else old.replaceWith(fresh);
  document.title = page.title;
}

async function watch() {
  const started = performance.now();
  try {
    if (!document.hidden) await refresh();
    [light.textContent, light.className] = edited || isInUse() ? ["paused", "tag plain"] : ["live", "tag good"];
  } catch {
    [light.textContent, light.className] = ["offline", "tag warn"];
  }
  // A page that is slow to make is asked for less often, so that a run keeps its machine.
  setTimeout(watch, Math.max(1000, 5 * (performance.now() - started)));
}
setTimeout(watch, 1000);
