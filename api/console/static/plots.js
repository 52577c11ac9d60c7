// Four plots over one time axis. Pointing at one, or the arrow keys, reads all four at that moment.

import { h } from "./dom.js";
import { clock, duration, number } from "./format.js";
import { state, update } from "./state.js";

export const HISTORY_SECONDS = 900;
const SPANS = [60, 120, 300, 600, HISTORY_SECONDS];
// A longer wait between two samples means that the controller was away.
const GAP_SECONDS = 10;

const PLOTS = [
  {
    title: "Throughput",
    unit: "/s",
    lines: { answered: (it) => it.answered, refused: (it) => it.refused },
  },
  { title: "Latency", unit: "ms", lines: { median: (it) => it.p50_ms, p99: (it) => it.p99_ms } },
  {
    title: "Slot hits",
    unit: "%",
    top: 100,
    lines: { warm: (it) => it.slot_hits && 100 * it.slot_hits },
  },
  { title: "Queue", unit: "waiting", lines: { waiting: (it) => it.waiting } },
];

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= Math.max(value, 2));
}

/** The unbroken stretches of a line, as lists of points in a square of side 100. */
function stretches(read, x, top) {
  const found = [];
  let last = -Infinity;
  for (const sample of state.samples.filter((it) => read(it) != null)) {
    if (sample.at - last > GAP_SECONDS) found.push([]);
    found.at(-1).push([x(sample.at).toFixed(2), (100 - (100 * read(sample)) / top).toFixed(1)]);
    last = sample.at;
  }
  return found;
}

function drawing(readers, x, top) {
  const [first, second = []] = readers.map((read) => stretches(read, x, top));
  const line = (points) => `M${points.join("L")}h0`;
  const area = (points) => `${line(points)}V100H${points[0][0]}z`;
  const cursor = state.moment && x(state.moment.at);
  return h(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
    h("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
    h("path.area", { d: first.map(area).join("") }),
    h("path.second", { d: second.map(line).join("") }),
    h("path.first", { d: first.map(line).join("") }),
    state.moment && h("line.cursor", { x1: cursor, x2: cursor, y1: 0, y2: 100 }),
  );
}

function step(event) {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!by) return;
  event.preventDefault();
  const index = state.samples.indexOf(state.moment ?? state.samples.at(-1));
  update({ moment: state.samples[Math.max(index + by, 0)] });
}

function plot({ title, unit, top: fixedTop, lines }, end, span) {
  const { samples } = state;
  const [[firstName, first], [secondName, second] = []] = Object.entries(lines);
  const readers = Object.values(lines);
  const top = fixedTop ?? roundUp(Math.max(0, ...readers.flatMap((read) => samples.map(read))));
  const shown = state.moment ?? samples.at(-1) ?? {};
  const leave = () => update({ moment: null });
  const onpointermove = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const at = end - (span * (box.right - event.clientX)) / box.width;
    update({ moment: samples.find((it) => it.at >= at) });
  };
  return h(
    "section.panel.plot",
    { "aria-label": title, tabindex: 0, onkeydown: step, onblur: () => setTimeout(leave) },
    h("h2", title),
    h(
      "p.reading",
      h("strong", number(first(shown))),
      h("span.unit", unit),
      second &&
        h(
          "span.legend",
          h("span.first", firstName),
          h("span.second", `${secondName} ${number(second(shown))}`),
        ),
    ),
    h(
      "div.chart",
      h(
        "div.scale",
        [top, top / 2, 0].map((it) => h("span", number(it))),
      ),
      h(
        "div.canvas",
        { onpointermove, onpointerleave: leave },
        drawing(readers, (at) => 100 - (100 * (end - at)) / span, top),
      ),
      h(
        "div.axis",
        h("span", `−${duration(span)}`),
        h("span", state.moment ? clock(state.moment.at) : "now"),
      ),
    ),
  );
}

export function plots() {
  const end = state.samples.at(-1)?.at ?? 0;
  const span = SPANS.find((it) => it >= end - (state.samples[0]?.at ?? 0));
  return h(
    "div.plots",
    PLOTS.map((it) => plot(it, end, span)),
  );
}
