// Keeps the server's pages current. When the server says that something changed, the page is fetched again and each
// element with `data-live` is brought up to date. A job's logs come as a stream of their own.
"use strict";

const MOST_LOG_PIECES = 5000; // in one log; older ones are dropped, so that a long step cannot fill the tab's memory
const UNREACHABLE = "The server does not answer, so this page is out of date. It goes on when the server is back.";
const SIGNED_OUT = "Your session is over. Reload the page, and sign in again.";
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Follows a stream while the tab can be seen, since a browser opens only six connections to a server. */
function follow(address, listeners) {
  let source = null;
  let hasEnded = false;
  function connect() {
    source?.close();
    if (document.hidden || hasEnded) return;
    source = new EventSource(address);
    for (const [name, listener] of Object.entries(listeners)) source.addEventListener(name, listener);
    source.addEventListener("end", () => {
      hasEnded = true;
      source.close();
    });
    source.addEventListener("error", () => hasEnded || refresh()); // which finds out what is wrong
    // The browser itself tries again after a lost connection, but not after a proxy's error page.
    source.addEventListener("error", () => source.readyState === EventSource.CLOSED && setTimeout(connect, 5000));
  }
  document.addEventListener("visibilitychange", connect);
  connect();
}

// The page

let isStale = false;
let isRefreshing = false;

async function refresh() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isStale) {
    isStale = false;
    const began = performance.now();
    showTrouble(await updateLiveParts().catch(() => UNREACHABLE)); // the stream says "changed" once the server is back
    await pause(Math.max(500, 10 * (performance.now() - began))); // a busy server is asked less often
  }
  isRefreshing = false;
}

/** Says why the page is not current, or with "" that it is again. Its clocks stand still meanwhile. */
function showTrouble(text) {
  byId("stale").hidden = !text;
  byId("stale").textContent = text;
}

/** Gives what is wrong, or "". */
async function updateLiveParts() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(60_000) });
  if (reply.status === 401 || reply.status === 403) return SIGNED_OUT;
  if (!reply.ok) return reply.status === 404 ? "The server no longer has this page." : UNREACHABLE;
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  const focused = document.activeElement;
  showAges(fresh);
  for (const part of all("[data-live]")) {
    const wanted = fresh.getElementById(part.id);
    if (wanted) update(part, wanted);
  }
  if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // its row has moved
  showClocks();
  return byId("sign-out") && !fresh.getElementById("sign-out") ? SIGNED_OUT : "";
}

/** What makes a node the same one from one fetch to the next. A form that would do something else is another. */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const { key, run, job, pr, card, runner } = node.dataset;
  const purpose = node.matches("form") ? node.outerHTML : node.matches("details") && node.querySelector("summary").textContent;
  return [node.nodeName, node.id, node.classList[0], key, run, job, pr, card, runner, purpose].join();
}

/** Makes a node like `wanted` and keeps all that it can, so the reader's scrolling, selection and open parts stay. */
function update(node, wanted) {
  if (!(node instanceof Element)) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
    if (name === "data-since") node.began = null;
  }
  const spare = Map.groupBy(node.childNodes, identity);
  const pairs = [...wanted.childNodes].map((child) => [spare.get(identity(child))?.shift(), child]);
  for (const left of [...spare.values()].flat()) left.remove();
  // Blank text goes wherever it is needed, so that no element is moved for its sake.
  let next = node.firstChild;
  for (const [kept, child] of pairs) {
    while (kept instanceof Element && next instanceof Text) next = next.nextSibling;
    if (kept && kept === next) next = next.nextSibling;
    else node.insertBefore(kept ?? child, next);
    if (kept) update(kept, child);
  }
}

function showClocks() {
  if (!byId("stale").hidden) return;
  for (const clock of all("[data-since]")) {
    clock.began ??= performance.now() - 1000 * clock.dataset.since;
    const seconds = Math.floor((performance.now() - clock.began) / 1000);
    if (seconds < 120) clock.textContent = `${seconds} s`;
    else clock.textContent = seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
  }
}

// Logs

const logSections = new Map();

function logSection(update) {
  if (!logSections.has(update.name)) {
    const section = byId("log").content.firstElementChild.cloneNode(true);
    section.dataset.log = update.name;
    section.querySelector("h2").textContent = update.name;
    section.querySelector("a").href = byId("logs").dataset.root + update.whole;
    byId("logs").append(section);
    logSections.set(update.name, section);
  }
  return logSections.get(update.name);
}

function showLog(event) {
  const update = JSON.parse(event.data);
  const section = logSection(update);
  const [box, lines, cut] = ["pre", ".whole", ".cut"].map((selector) => section.querySelector(selector));
  const wasAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 40;
  if (update.restart) {
    lines.replaceChildren();
    cut.hidden = !update.cut;
  }
  lines.append(update.lines);
  for (let excess = lines.childNodes.length - MOST_LOG_PIECES; excess > 0; excess--) {
    lines.firstChild.remove();
    cut.hidden = false;
  }
  section.querySelector(".unfinished").textContent = update.unfinished;
  if (wasAtEnd) box.scrollTop = box.scrollHeight;
}

// Signing in

/** A server without settings prints an address that ends in its token. That part is never sent as an address. */
function signInFromAddress(form) {
  form.elements.token.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  form.submit();
}

for (const part of all("[data-events]")) follow(part.dataset.events, { changed: refresh });
for (const part of all("[data-every]")) setInterval(() => document.hidden || refresh(), 1000 * part.dataset.every);
if (byId("logs")) follow(byId("logs").dataset.stream, { log: showLog });
if (byId("with-token") && location.hash) signInFromAddress(byId("with-token"));
if (byId("sign-in") && !byId("with-token") && !byId("with-forge")) {
  const top = new URL(".", byId("sign-in").href).href;
  byId("sign-in").search = new URLSearchParams({ next: location.href.slice(top.length) });
}
document.addEventListener("submit", (event) => {
  const warning = event.target.dataset.warning;
  if (warning && !confirm(warning)) event.preventDefault();
});
showClocks();
setInterval(showClocks, 1000);
