// A line chart over time. The lines are SVG that stretches, and all text is HTML, so nothing is measured.

import { h } from "../lib/dom.js";
import { clock, NOTHING } from "../lib/format.js";
import { redraw } from "../lib/frame.js";

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {number} look Which colour and dashes it has.
 * @property {{time: number, value: number | undefined}[]} points
 *
 * @typedef {{start: number, end: number}} Period
 */

const STEP = 2000;
/** Points further apart than this are not joined: nobody reported between them. */
const GAP = 2.5 * STEP;
const LOOKS = 6;
const [WIDTH, HEIGHT] = [1000, 100];

/** @type {number | undefined} The moment that is pointed at. All charts share it, so they can be compared. */
let cursor;

/** @param {number | undefined} time */
function point(time) {
  cursor = time;
  redraw();
}

/**
 * @param {object} chart
 * @param {string} chart.title
 * @param {string} chart.unit
 * @param {(value: number) => string} chart.format
 * @param {Series[]} chart.series
 * @param {Period} chart.period
 * @param {number} [chart.top] The top of the axis. The default fits the data.
 */
export function chart({ title, unit, format, series, period, top }) {
  const { start, end } = period;
  const ceiling = top ?? roundUp(Math.max(0, ...series.flatMap(({ points }) => points.map(({ value }) => value ?? 0))));
  const pointed = cursor !== undefined && cursor >= start && cursor <= end ? cursor : undefined;
  const moment = pointed ?? end;
  const readings = series.map(({ points }) => {
    const value = points.find(({ time }) => Math.abs(time - moment) <= STEP / 2)?.value;
    return value === undefined ? NOTHING : format(value);
  });

  const lines = series.map(({ name, look, points }) =>
    h(`path.line.look-${look % LOOKS}`, {
      key: name,
      d: trace(points, period, ceiling),
      "data-flat": !points.some(({ value }) => value),
    }),
  );
  const plot = h(
    "div.plot",
    {
      tabindex: 0,
      role: "slider",
      "aria-label": `${title}, ${unit}, over time`,
      "aria-valuemin": start,
      "aria-valuemax": end,
      "aria-valuenow": moment,
      "aria-valuetext": `${clock(moment)}: ${series.map(({ name }, index) => `${name} ${readings[index]}`).join(", ")}`,
      on: steering(period),
    },
    h(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      h("path.grid", { d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join("") }),
      lines.reverse(),
      pointed !== undefined && h("path.cursor", { d: `M${across(pointed, period)} 0V${HEIGHT}` }),
    ),
  );
  const legend = series.map(({ name, look }, index) =>
    h("li", { key: name }, swatch(look), h("span", {}, name), " ", h("b", {}, readings[index])),
  );

  return h(
    "figure.chart",
    { key: title },
    h("figcaption", {}, h("b", {}, title), h("span", {}, unit), pointed !== undefined && h("time", {}, clock(pointed))),
    axis("y", [ceiling, ceiling / 2, 0].map(format)),
    plot,
    axis("x", [start, (start + end) / 2, end].map(clock)),
    h("ul.legend", {}, legend),
  );
}

/**
 * @param {"x" | "y"} name
 * @param {string[]} labels
 */
function axis(name, labels) {
  const ticks = labels.map((label) => h("span", {}, label));
  return h(`div.axis.${name}`, { "aria-hidden": "true" }, ticks);
}

/** @param {number} look */
function swatch(look) {
  return h(
    "svg",
    { viewBox: "0 0 18 8", "aria-hidden": "true" },
    h(`path.line.look-${look % LOOKS}`, { d: "M1 4H17" }),
  );
}

/**
 * The next number above whose half is round too.
 * @param {number} value
 */
function roundUp(value) {
  if (value <= 0) return 1;
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/**
 * @param {number} time
 * @param {Period} period
 */
const across = (time, { start, end }) => ((WIDTH * (time - start)) / (end - start)).toFixed(1);

/**
 * @param {Series["points"]} points
 * @param {Period} period
 * @param {number} ceiling
 */
function trace(points, period, ceiling) {
  let [path, last] = ["", -Infinity];
  for (const { time, value } of points) {
    if (value === undefined || time < period.start) continue;
    const position = `${across(time, period)} ${(HEIGHT * (1 - value / ceiling)).toFixed(1)}`;
    // A stroke of no length shows a lone point as a dot.
    path += time - last > GAP ? `M${position}h0` : `L${position}`;
    last = time;
  }
  return path;
}

/**
 * @param {Period} period
 * @returns {import("../lib/dom.js").Listeners}
 */
function steering({ start, end }) {
  /** @param {number} time */
  const snap = (time) => point(Math.max(start, Math.min(end, end - STEP * Math.round((end - time) / STEP))));
  /** @param {PointerEvent} event */
  const follow = ({ currentTarget, clientX }) => {
    if (!(currentTarget instanceof Element)) return;
    const { left, width } = currentTarget.getBoundingClientRect();
    snap(start + ((end - start) * (clientX - left)) / width);
  };
  return {
    pointermove: follow,
    pointerdown: follow,
    pointerleave: ({ pointerType }) => pointerType === "touch" || point(undefined),
    // A reading that stands still keeps a screen reader from announcing each new point.
    focus: () => point(cursor ?? end),
    blur: () => point(undefined),
    keydown: (event) => {
      const steps = { ArrowLeft: -1, ArrowRight: 1, PageDown: -15, PageUp: 15, Home: -1000, End: 1000 }[event.key];
      if (steps === undefined || event.altKey) return;
      event.preventDefault();
      snap((cursor ?? end) + steps * STEP);
    },
  };
}
