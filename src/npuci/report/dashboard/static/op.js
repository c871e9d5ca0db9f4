// An op's page: the search in its table of tests, and its links to logs.
"use strict";

/** Shows the tests that match the search. Of very many, the rest are folded away until they are asked for. */
function filterTests() {
  const body = byId("tests").querySelector("tbody");
  const limit = readParameter("all") ? Infinity : Number(body.dataset.rowsAtFirst);
  let matches = 0;
  for (const row of body.rows) {
    row.hidden = !matchesSearch(row.cells[0].title);
    if (!row.hidden) matches += 1;
    row.classList.toggle("folded", matches > limit);
  }
  byId("tests").querySelector(".none-found").hidden = matches > 0;
  byId("all-tests").hidden = matches <= limit;
  byId("all-tests").textContent = `Show all ${matches}`;
}

/** Takes the link off each log whose run's folder was removed after this page was written. */
function markRemovedLogs() {
  for (const link of all("a.log")) {
    const [, folder, run] = link.getAttribute("href").split("/");
    const id = decodeURIComponent(run);
    const isNewerThanList = keptRuns.length > 0 && id > keptRuns.at(-1); // the browser may have an old copy of it
    if (folder === "runs" && !isNewerThanList && !keptRuns.includes(id)) {
      link.replaceWith(textElement("span", `${link.textContent} (removed)`, "log quiet"));
    }
  }
}

if (byId("tests")) {
  document.addEventListener("redraw", filterTests);
  document.addEventListener("choice", filterTests);
  byId("all-tests").addEventListener("click", () => {
    storeParameter("all", "1");
    filterTests();
  });
}
markRemovedLogs();
