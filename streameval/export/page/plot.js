// uPlot as a component. It draws the lines and axes, and what is laid over them is ordinary elements.

import { html, uPlot, useLayoutEffect, useRef, useState } from "./libraries.js";

const FONT = "12px system-ui, sans-serif";
const colourOf = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** With no more digits than it has, however small it is. */
export function tickOf(value) {
  const size = Math.abs(value);
  if (size >= 1e4 && size < 1e15)
    return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 });
  return size > 0 && size < 1e-5 ? Number(value.toPrecision(4)).toExponential() : String(Number(value.toPrecision(6)));
}

function axis(own) {
  const plain = {
    font: FONT,
    labelFont: FONT,
    labelSize: 18,
    stroke: colourOf("faint"),
    ticks: { show: false },
    gap: 4,
  };
  return { ...plain, grid: { stroke: colourOf("rule"), width: 1 }, values: (_, ticks) => ticks.map(tickOf), ...own };
}

function series({ colour, isDashed, isPale, spanGaps }) {
  // A point with a gap on each side would draw no line.
  const alone = (plot, at) =>
    plot.data[at].flatMap((y, n, all) => (y !== null && (all[n - 1] ?? all[n + 1] ?? null) === null ? [n] : []));
  const points = { show: false, size: 5, fill: colourOf(colour), filter: spanGaps ? null : alone };
  return {
    stroke: colourOf(colour),
    alpha: isPale ? 0.3 : 1,
    width: isDashed || isPale ? 1.25 : 2,
    dash: isDashed ? [5, 4] : [],
    spanGaps,
    points,
  };
}

function options(latest, setBox) {
  const { lines, xAxis, yAxis, isTime } = latest.current;
  const widest = (_, texts) => 10 + 7.5 * Math.max(...(texts ?? [""]).map((text) => text.length));
  const onDraw = ({ bbox: { left, top, width, height } }) => {
    setBox(
      Object.fromEntries(
        Object.entries({ left, top, width, height }).map(([key, n]) => [key, `${n / uPlot.pxRatio}px`]),
      ),
    );
  };
  return {
    cursor: { show: false },
    legend: { show: false },
    select: { show: false },
    padding: [8, 19, 0, 0],
    scales: {
      x: { time: Boolean(isTime), range: () => latest.current.xRange },
      y: { range: () => latest.current.yRange },
    },
    axes: [axis({ size: 22, ...xAxis }), axis({ size: widest, space: 26, ...yAxis })],
    series: [{}, ...lines.map(series)],
    hooks: { draw: [onDraw] },
  };
}

/** Each of the `lines` has a `colour`, and `values` for the `xs`. The children fill the area within the axes. */
export function Plot(props) {
  const { xs, lines, xRange, yRange, children } = props;
  const [holder, plot, latest] = [useRef(), useRef(), useRef()];
  const [box, setBox] = useState(null);
  const data = [xs, ...lines.map(({ values }) => values)];
  latest.current = props;
  useLayoutEffect(() => {
    const size = () => ({ width: holder.current.clientWidth, height: holder.current.clientHeight });
    const own = (plot.current = new uPlot({ ...size(), ...options(latest, setBox) }, data, holder.current));
    const [resizing, scheme, redraw] = [
      new ResizeObserver(() => own.setSize(size())),
      matchMedia("(prefers-color-scheme: dark)"),
      () => own.redraw(),
    ];
    resizing.observe(holder.current);
    scheme.addEventListener("change", redraw);
    return () => {
      resizing.disconnect();
      scheme.removeEventListener("change", redraw);
      own.destroy();
    };
  }, [lines.map(({ colour, isDashed, isPale }) => [colour, isDashed, isPale]).join()]);
  useLayoutEffect(() => plot.current.setData(data), [JSON.stringify([data, xRange, yRange])]);
  return html`
    <div class="plot">
      <div class="canvas" ref=${holder} />
      ${box && html`<div class="over" style=${box}>${children}</div>`}
    </div>
  `;
}

/** uPlot's lines share their xs, so each has a value only at its own. */
export function aligned(lines) {
  const all = lines.flatMap(({ points }, line) => points.map(([x, y]) => ({ x, y, line }))).sort((a, b) => a.x - b.x);
  const valuesOf = (at) => all.map(({ y, line }) => (line === at ? y : null));
  return {
    xs: all.map(({ x }) => x),
    lines: lines.map((one, at) => ({ ...one, spanGaps: true, values: valuesOf(at) })),
  };
}

/** How far along a range a value lies, as a CSS length. */
export const along = ([low, high], value) =>
  `${(100 * Math.min(Math.max((value - low) / (high - low), 0), 1)).toFixed(2)}%`;

/** Where the pointer is in its element, as shares of the width and of the height from the bottom. */
export function pointerIn({ clientX, clientY, currentTarget }) {
  const { left, bottom, width, height } = currentTarget.getBoundingClientRect();
  return [(clientX - left) / width, (bottom - clientY) / height];
}

export function leastBy(items, measure) {
  const measures = items.map(measure);
  return measures.reduce((best, one, at) => (one < measures[best] ? at : best), 0);
}
