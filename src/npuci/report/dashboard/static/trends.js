// Puts the chosen test's timings into the latency charts of an op's page. The axes and the changes come with the page.
"use strict";

const MICROSECOND = 1e-6;
const MAX_SHARED_RANGE = 5; // targets whose timings are further apart than this factor get an axis each
const MANY_POINTS = 30;
const LABELLED_CHANGES = 4;

const latency = readData("latency-data");
const trends = unpackTrends(byId("packed-timings").textContent);

/**
 * The op's trends, from `packed`: little-endian floats in base64, which each run's layout names.
 * A trend gets `timings`, a series in seconds for each test.
 */
function unpackTrends(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const floats = new DataView(bytes.buffer);
  let offset = 0;
  function nextFloat() {
    offset += 4;
    return floats.getFloat32(offset - 4, true);
  }

  return latency.trends.map((trend) => {
    const timings = new Map();
    for (const [runNumber, lane, setup, layout] of trend.rows) {
      for (const [test, clock] of latency.layouts[layout]) {
        const median = nextFloat() * MICROSECOND;
        const low = nextFloat() * MICROSECOND;
        const high = nextFloat() * MICROSECOND;
        const samples = nextFloat();
        if (!timings.has(test)) timings.set(test, []);
        timings.get(test).push({ run: latency.runs[runNumber], onMain: lane > 0, setup, clock, median, low, high, samples });
      }
    }
    return { ...trend, timings };
  });
}

/** Splits a series into the stretches that share a chip, a CANN version and a clock. Each gets a line of its own. */
function stretchesOf(points) {
  return [...Map.groupBy(points, (point) => `${point.setup} ${point.clock}`).values()];
}

function setupOf(point) {
  const [soc, chip, cann] = latency.setups[point.setup];
  return [chip || soc, cann && `CANN ${cann}`, `${point.clock} clock`].filter(Boolean);
}

function describeTiming(point, unit) {
  const [median, low, high] = [point.median, point.low, point.high].map((seconds) => formatDuration(seconds, unit));
  return `${median} (${low} to ${high}), ${point.samples} samples, ${point.clock} clock\n${point.run.text}`;
}

/** A target's newest timing. It is set against the first other target's that has the same clock and the same origin. */
function describeLatest(own, peers, unit) {
  const newest = own.points.at(-1);
  const text = `latest ${formatDuration(newest.median, unit)} (${newest.onMain ? "main" : newest.run.origin})`;
  const isAlike = (point) =>
    point.clock === newest.clock &&
    (newest.onMain ? point.onMain : point.run.origin === newest.run.origin && point.run.commit === newest.run.commit);
  const reference = peers.find((peer) => peer.points.some(isAlike));
  if (reference === own || own.trend.emulated) return text;
  const ratio = newest.median / reference.points.findLast(isAlike).median;
  return `${text}, ${Number(ratio.toPrecision(3))} × the time on ${reference.trend.name}`;
}

/**
 * Labels a chart's lines with round values that hold `points`, and those of `peers` unless that would flatten the line.
 * Returns the function that gives a timing's distance from the top.
 */
function scaleTo(chart, points, peers, unit) {
  const lowest = (chosen) => Math.min(...chosen.map((point) => point.low));
  const highest = (chosen) => Math.max(...chosen.map((point) => point.high));
  const held = highest(peers) <= MAX_SHARED_RANGE * lowest(peers) ? peers : points;
  const [low, high] = [(0.95 * lowest(held)) / unit.seconds, (1.05 * highest(held)) / unit.seconds];
  const labels = all(".left text", chart.plot).sort((first, second) => second.getAttribute("y") - first.getAttribute("y"));
  const gaps = labels.length - 1;
  const power = 10 ** Math.floor(Math.log10((high - low) / gaps));
  const step = [1, 2, 2.5, 5, 10, 20].map((factor) => factor * power).find((size) => (Math.floor(low / size) + gaps) * size >= high);
  const bottom = Math.floor(low / step);
  labels.forEach((label, number) => (label.textContent = formatDuration((bottom + number) * step * unit.seconds, unit, 4)));
  const height = chart.plot.getAttribute("height");
  return (seconds) => height * (1 - (seconds / unit.seconds / step - bottom) / gaps);
}

/** Adds a vertical line at a run. Its label is on the side that has more room. */
function markRun(chart, run, text, css, y) {
  const share = chart.shareOf(run.started);
  const [x, isOnRight] = [`${100 * share}%`, share > (chart.from + chart.to) / 2];
  const group = addShape(chart.marks, "g", { class: `moment ${css}` });
  addShape(group, "line", { x1: x, x2: x, y2: "100%" });
  addShape(group, "text", { x, y, dx: isOnRight ? -4 : 4, "text-anchor": isOnRight ? "end" : "start" }).textContent = text;
}

/** Draws main's runs as lines in the band of their quartiles, and other runs as hollow dots. */
function drawSeries(chart, stretches, others, top, unit) {
  const left = (point) => 100 * chart.shareOf(point.run.started);
  const corners = (points, key) => points.map((point) => `${left(point)},${top(point[key])}`).join(" ");
  const viewBox = `0 0 100 ${chart.plot.getAttribute("height")}`;
  const stretched = addShape(chart.marks, "svg", { class: "lines trend-0", viewBox, preserveAspectRatio: "none" });
  for (const stretch of stretches) {
    addShape(stretched, "polygon", { points: `${corners(stretch, "high")} ${corners(stretch.toReversed(), "low")}` });
    addShape(stretched, "polyline", { points: corners(stretch, "median") });
  }
  for (const points of [...stretches, others]) {
    const group = addShape(chart.marks, "g", { class: points === others ? "dots hollow off-main" : "dots trend-0" });
    for (const point of points) {
      const x = `${left(point)}%`;
      if (points === others || points.length === 1) addShape(group, "line", { x1: x, x2: x, y1: top(point.low), y2: top(point.high) });
      const r = points.length > MANY_POINTS ? 2 : 3.5;
      addShape(group, "circle", { cx: x, cy: top(point.median), r, "aria-label": describeTiming(point, unit) });
    }
  }
}

/** Marks a test's changes of level, of which only the worst few are labelled, and each new setup. */
function drawMoments(chart, changes, stretches) {
  for (const [rank, { run, ratio }] of changes.entries()) {
    const text = rank < LABELLED_CHANGES ? `${ratio > 1 ? "+" : "−"}${Math.round(Math.abs(ratio - 1) * 100)}%` : "";
    markRun(chart, latency.runs[run], text, ratio > 1 ? "bad" : "good", 14 * (rank + 1));
  }
  for (const [previous, [first]] of stretches.slice(1).entries()) {
    const old = setupOf(stretches[previous][0]);
    const text = setupOf(first).filter((part) => !old.includes(part)).join(", ") || "new setup";
    markRun(chart, first.run, text, "plain", "97%");
  }
}

/** Draws the chosen test on every target. Cards share a unit and axes, and so do emulators. */
function drawLatencies() {
  const test = byId("test").value;
  const isInView = (point) => point.onMain || root.dataset.view === "latest";
  const everySeries = trends.map((trend) => ({ trend, points: (trend.timings.get(test) ?? []).filter(isInView) }));
  for (const [number, own] of everySeries.entries()) {
    const column = document.querySelector(`[data-latency="${number}"]`);
    const [chart, caption] = [charts.get(column.querySelector(".chart")), column.querySelector(".latest")];
    chart.box.hidden = !own.points.length;
    caption.textContent = "This test has no timings here.";
    if (!own.points.length) continue;
    const peers = everySeries.filter((peer) => peer.points.length && peer.trend.emulated === own.trend.emulated);
    const unit = timeUnit(Math.min(...peers.map((peer) => peer.points.at(-1).median)));
    const zoomed = own.points.filter((point) => !chart.out.hidden && chart.shows(point.run.started));
    const held = zoomed.length ? [zoomed, zoomed] : [own.points, peers.flatMap((peer) => peer.points)];
    const stretches = stretchesOf(own.points.filter((point) => point.onMain));
    caption.textContent = describeLatest(own, peers, unit);
    chart.marks.replaceChildren();
    drawMoments(chart, own.trend.changes.filter((change) => change.test === test), stretches);
    drawSeries(chart, stretches, own.points.filter((point) => !point.onMain), scaleTo(chart, ...held, unit), unit);
  }
}

const picker = byId("test");
const testNames = new Map(latency.names);
for (const test of new Set(trends.flatMap((trend) => [...trend.timings.keys()]))) {
  picker.add(new Option(testNames.get(test), test, false, test === latency.firstTest));
}
document.addEventListener("click", (event) => {
  const test = event.target.closest("[data-test]")?.dataset.test;
  if (testNames.has(test)) choose(picker, test);
});
document.addEventListener("choice", (event) => event.detail === picker && drawLatencies());
document.addEventListener("redraw", drawLatencies);
for (const box of all("#latency .chart")) box.addEventListener("zoom", drawLatencies);
