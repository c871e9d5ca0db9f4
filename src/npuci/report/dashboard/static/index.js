// The index: search and filter, and the choice of a timeline.
"use strict";

/** Whether a row has a result of this kind in the chosen view. What is newly failing is failing too. */
function hasKind(row, kind) {
  const kinds = kind === "failing" ? [kind, "newly-failing"] : [kind];
  const results = row.dataset.kinds ? [row] : all("[data-kinds]", row);
  return results.filter(inView).some((result) => result.dataset.kinds.split(" ").some((own) => kinds.includes(own)));
}

function applyFilter() {
  const kind = byId("filter").value;
  for (const section of all("#attention, #matrix")) {
    const rows = all("tr[data-op]", section);
    for (const row of rows) row.hidden = !matchesSearch(row.dataset.op) || (kind !== "" && !hasKind(row, kind));
    const shown = rows.filter((row) => !row.hidden && inView(row)).length;
    section.querySelector(".none-found").hidden = shown > 0;
    if (section.id === "matrix") byId("shown").textContent = shown;
  }
  for (const tile of all(".tile")) tile.ariaPressed = tile.dataset.filter === kind;
}

function setUpFilter() {
  const filter = byId("filter");
  for (const tile of all(".tile")) {
    tile.addEventListener("click", () => choose(filter, filter.value === tile.dataset.filter ? "" : tile.dataset.filter));
  }
  document.addEventListener("choice", applyFilter);
  document.addEventListener("redraw", applyFilter);
}

function showTimeline() {
  const [picker, timelines] = [byId("timeline-run"), all("#timeline .chart")];
  // Until the reader picks a run, the Main view shows the nightly, which comes last.
  if (!readParameter("timeline")) picker.selectedIndex = root.dataset.view === "main" ? timelines.length - 1 : 0;
  timelines.forEach((timeline, number) => (timeline.hidden = number !== picker.selectedIndex));
}

if (byId("matrix")) setUpFilter();
if (byId("timeline")) for (const type of ["choice", "redraw"]) document.addEventListener(type, showTimeline);
