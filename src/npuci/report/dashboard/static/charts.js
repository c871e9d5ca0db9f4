// Adds hover and zoom to the charts, which come with the page as SVG. Zooming sends the event "zoom" from a chart.
"use strict";

const TIME_UNITS = [
  { from: 7200, seconds: 3600, name: "h" },
  { from: 180, seconds: 60, name: "min" },
  { from: 1, seconds: 1, name: "s" },
  { from: 1e-3, seconds: 1e-3, name: "ms" },
  { from: -Infinity, seconds: 1e-6, name: "µs" },
];
const NEAR_PIXELS = 40;
const LEAST_DRAG_PIXELS = 10;
const NARROWEST = 1e-4; // of a chart's whole width

/** The unit that suits a length of time. */
function timeUnit(seconds) {
  return TIME_UNITS.find((unit) => seconds >= unit.from);
}

function formatDuration(seconds, unit = timeUnit(seconds), digits = 3) {
  return `${Number((seconds / unit.seconds).toPrecision(digits))} ${unit.name}`;
}

/** Labels a tick of an axis that is zoomed to `width` seconds. */
function tickLabel(kind, seconds, width) {
  if (kind === "duration") return formatDuration(seconds, timeUnit(width), 4);
  const day = { timeZone: "UTC", month: "short", day: "numeric" };
  const hour = width < 6 * 86400 ? { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } : {};
  return new Date(seconds * 1000).toLocaleString("en-US", { ...day, ...hour }).replace(",", "");
}

/** Adds an SVG element to `parent`. */
function addShape(parent, tag, attributes) {
  const shape = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return shape;
}

class Chart {
  constructor(box) {
    this.box = box;
    this.plot = box.querySelector(".plot");
    this.marks = box.querySelector(".marks");
    this.tip = box.appendChild(textElement("div", "", "tip"));
    this.tip.hidden = true;
    this.from = 0; // the part that is shown, as shares of the whole
    this.to = 1;
    for (const title of all("title", this.plot)) {
      title.parentNode.setAttribute("aria-label", title.textContent);
      title.remove(); // or the browser would show it too
    }
    for (const type of ["pointermove", "pointerdown"]) box.addEventListener(type, (event) => this.showTip(event));
    box.addEventListener("pointerleave", (event) => (this.tip.hidden ||= event.pointerType === "mouse"));
    new ResizeObserver(() => this.hideCrowdedLabels()).observe(box);
    if (this.plot.dataset.kind) this.allowZoom();
  }

  /** Where a value of the horizontal axis is, as a share of the whole. */
  shareOf(value) {
    const { low, high } = this.plot.dataset;
    return (value - low) / (high - low);
  }

  shows(value) {
    return this.from <= this.shareOf(value) && this.shareOf(value) <= this.to;
  }

  /** The mark below the pointer, or else the nearest dot. */
  markAt({ target, clientX, clientY }) {
    let [nearest, least] = [target.closest(".marks [aria-label]"), NEAR_PIXELS];
    for (const dot of nearest ? [] : all("circle[aria-label]", this.marks)) {
      const { x, y, width } = dot.getBoundingClientRect();
      const distance = Math.hypot(x + width / 2 - clientX, y + width / 2 - clientY);
      if (width && distance < least) [nearest, least] = [dot, distance];
    }
    return nearest;
  }

  showTip(event) {
    const mark = this.markAt(event);
    this.marks.querySelector(".pointed")?.classList.remove("pointed");
    this.tip.hidden = !mark;
    if (!mark) return;
    mark.classList.add("pointed");
    this.tip.textContent = mark.getAttribute("aria-label");
    const box = this.box.getBoundingClientRect();
    const left = Math.min(event.clientX - box.left, box.width - this.tip.offsetWidth);
    this.tip.style.left = `${Math.max(0, left)}px`;
    this.tip.style.top = `${event.clientY - box.top + 16}px`;
  }

  allowZoom() {
    this.ticks = all(".bottom text", this.plot).map((label) => ({ label, text: label.textContent }));
    this.out = this.box.appendChild(textElement("button", "Zoom out", "zoom-out"));
    this.out.hidden = true;
    this.out.addEventListener("click", () => this.zoom(0, 1));
    this.box.addEventListener("dblclick", () => this.zoom(0, 1));
    this.box.addEventListener("pointerdown", (event) => event.button === 0 && this.drag(event.clientX));
  }

  /** Follows a drag that began at `start`, and zooms to what it covered. */
  drag(start) {
    const { left, width } = this.plot.getBoundingClientRect();
    const ends = (x) => [Math.min(start, x), Math.max(start, x)].map((end) => Math.min(Math.max((end - left) / width, 0), 1));
    const brush = addShape(this.plot, "rect", { class: "brush", height: "100%" });
    const dragging = new AbortController();
    const follow = (event) => {
      const [from, to] = ends(event.clientX);
      brush.setAttribute("x", `${100 * from}%`);
      brush.setAttribute("width", `${100 * (to - from)}%`);
      if (event.type === "pointermove") return;
      dragging.abort();
      brush.remove();
      if (event.type === "pointerup" && (to - from) * width >= LEAST_DRAG_PIXELS) {
        this.zoom(...[from, to].map((share) => this.from + share * (this.to - this.from)));
      }
    };
    for (const type of ["pointermove", "pointerup", "pointercancel"]) addEventListener(type, follow, { signal: dragging.signal });
  }

  /** Shows a part. The ticks stay where they are, and say what is there now. */
  zoom(from, to) {
    const part = Math.max(to - from, NARROWEST);
    const { kind, low, high } = this.plot.dataset;
    Object.assign(this, { from, to: from + part });
    this.marks.setAttribute("x", `${(-100 * from) / part}%`);
    this.marks.setAttribute("width", `${100 / part}%`);
    for (const { label, text } of this.ticks) {
      const share = from + (part * parseFloat(label.getAttribute("x"))) / 100;
      label.textContent = part < 1 ? tickLabel(kind, Number(low) + share * (high - low), part * (high - low)) : text;
    }
    this.out.hidden = part === 1;
    this.tip.hidden = true;
    this.hideCrowdedLabels();
    this.box.dispatchEvent(new Event("zoom"));
  }

  /** Hides the ticks' labels that would overlap, and those of bars that are too short for them. */
  hideCrowdedLabels() {
    const crowded = new Map();
    let taken = -Infinity;
    const fromLeft = (first, second) => parseFloat(first.getAttribute("x")) - parseFloat(second.getAttribute("x"));
    for (const label of all(".bottom text", this.plot).sort(fromLeft)) {
      const { left, right } = label.getBoundingClientRect();
      crowded.set(label, left < taken + 8);
      if (!crowded.get(label)) taken = right;
    }
    for (const label of all(".bar text:not(:empty)", this.plot)) {
      crowded.set(label, label.getComputedTextLength() + 6 > label.parentNode.width.baseVal.value);
    }
    for (const [label, isCrowded] of crowded) label.classList.toggle("crowded", isCrowded);
  }
}

const charts = new Map(all(".chart").map((box) => [box, new Chart(box)]));
