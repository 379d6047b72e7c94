const colourOf = (index) => `oklch(0.63 0.15 ${(255 + index * 137) % 360})`;
const swatch = (colour, name) => make("li", { style: `--hue:${colour}` }, name);

function roundStep(span, most) {
  const power = 10 ** Math.floor(Math.log10(span / most));
  return power * [1, 2, 5, 10].find((factor) => span / (power * factor) <= most);
}

function timeAxis(seconds, left, width, height) {
  const step = roundStep(seconds || 1, Math.max(2, width / 90));
  return Array.from({ length: Math.floor(seconds / step) + 1 }, (_, index) => {
    const x = left + (width * index * step) / (seconds || 1);
    const anchor = index === 0 ? "start" : x > left + width - 20 ? "end" : "middle";
    return draw("text", { x, y: height + 16, "text-anchor": anchor }, `${+(index * step).toPrecision(6)} s`);
  });
}

// A brief wait falls between two looks at its thread.
function reasonAt(waits, step) {
  for (let distance = 0; distance < waits.length; distance++) {
    const wait = waits[step - distance] ?? waits[step + distance];
    if (wait) return (distance ? "nearest wait seen: " : "") + wait.replaceAll("_", " ");
  }
  return "too briefly to see for what";
}

function showTimeline({ seconds, lanes, left_out: leftOut, knows_waits: knowsWaits }) {
  const states = ["working", "spinning", "queueing", "blocked"];
  const names = ["running", "spinning", "queueing for a CPU", knowsWaits ? "blocked" : "not running"];
  const known = [0, 1, 2, 3].filter((state) => knowsWaits || state !== 2);
  byId("states").append(...known.map((state) => swatch(`var(--${states[state]})`, names[state])));
  const chart = byId("timeline"), steps = lanes[0].steps.length;
  const pitch = lanes.length > 24 ? 15 : lanes.length > 8 ? 22 : 34, height = lanes.length * pitch;
  const title = ({ thread }) => (thread.pid ? `${thread.name} ${thread.tid}` : thread.name);
  const left = Math.min(170, 14 + 7 * Math.max(...lanes.map((lane) => title(lane).length)));
  let row = 0, column = 0, stepWidth = 1, cursor;
  byId("moment").textContent = leftOut ? `The ${lanes.length} busiest threads; ${leftOut} more are left out.` : "";

  function point(newRow, newColumn) {
    [row, column] = [clamp(newRow, 0, lanes.length - 1), clamp(newColumn, 0, steps - 1)];
    fill(cursor, { x: left + column * stepWidth, y: row * pitch, width: stepWidth, height: pitch - 3 }, []);
    const amounts = lanes[row].steps[column];
    const parts = known.filter((state) => amounts[state]).map((state) => `${amounts[state]}% ${names[state]}`);
    const reason = amounts[3] && knowsWaits ? ` (${reasonAt(lanes[row].waits, column)})` : "";
    const when = (((column + 0.5) * seconds) / steps).toFixed(2);
    byId("moment").textContent = `${title(lanes[row])} at ${when} s: ${parts.join(", ") || "not alive"}${reason}`;
  }

  whenSized(chart, (width) => {
    stepWidth = (width - left) / steps;
    const drawn = lanes.flatMap((lane, index) => {
      const floors = lane.steps.map(() => (index + 1) * pitch - 3);
      const bands = states.map((state, part) => {
        const boxes = lane.steps.map((amounts, step) => {
          const tall = (amounts[part] * (pitch - 3)) / 100;
          floors[step] -= tall;
          return tall ? `M${left + step * stepWidth} ${floors[step]}h${stepWidth}v${tall}h${-stepWidth}z` : "";
        });
        return draw("path", { d: boxes.join(""), fill: `var(--${state})`, class: state });
      });
      return [draw("text", { x: left - 10, y: (index + 0.5) * pitch + 3, "text-anchor": "end" }, title(lane)), ...bands];
    });
    cursor = draw("rect", { class: "cursor" });
    const axis = timeAxis(seconds, left, width - left, height);
    chart.replaceChildren(draw("svg", { height: height + 22, "aria-hidden": true }, ...drawn, ...axis, cursor));
  });
  chart.onpointerdown = chart.onpointermove = ({ clientX, clientY }) => {
    const box = chart.getBoundingClientRect();
    point(Math.floor((clientY - box.top) / pitch), Math.floor((clientX - box.left - left) / stepWidth));
  };
  chart.onfocus = () => point(row, column);
  const stride = (event) => (event.shiftKey ? 10 : 1);
  onKeys(chart, {
    ArrowUp: () => point(row - 1, column),
    ArrowDown: () => point(row + 1, column),
    ArrowLeft: (event) => point(row, column - stride(event)),
    ArrowRight: (event) => point(row, column + stride(event)),
    Home: () => point(row, 0),
    End: () => point(row, steps),
  });
}

function trackFigure({ title, link, facts, extent, marks, threads }, seconds) {
  const chart = make("div", { class: "chart", role: "img", "aria-label": `Addresses over time, across ${extent}` });
  const name = make(link ? "a" : "span", link ? { class: "code", href: link } : { class: "code" }, title);
  const paint = (width) => {
    const [left, height] = [66, 190], wide = width - left - 3;
    const dots = [...Map.groupBy(marks, (mark) => mark[2])].map(([thread, own]) => {
      const d = own.map(([time, y]) => `M${left + (wide * time) / seconds} ${height - 3 - (y * (height - 9)) / 1000}h0`);
      return draw("path", { d: d.join(""), stroke: colourOf(thread), "stroke-width": 2.6, "stroke-linecap": "round" });
    });
    const ends = [[12, "+" + extent], [height, "lowest"]];
    const labels = ends.map(([y, text]) => draw("text", { x: left - 6, y, "text-anchor": "end" }, text.replace(" bytes", " B")));
    const frame = draw("path", { d: `M${left} 0V${height}h${wide}`, class: "rule", fill: "none" });
    chart.replaceChildren(draw("svg", { height: height + 24 }, frame, ...dots, ...labels, ...timeAxis(seconds, left, wide, height)));
  };
  const MOST_NAMED = 8, named = Object.entries(threads);
  const more = named.length > MOST_NAMED ? [swatch("transparent", `${named.length - MOST_NAMED} more`)] : [];
  const legend = make("ul", { class: "legend" }, ...named.slice(0, MOST_NAMED).map(([thread, text]) => swatch(colourOf(thread), text)), ...more);
  return [make("figure", {}, make("figcaption", {}, name), make("p", { class: "quiet" }, ...withCode(facts)), chart, legend), chart, paint];
}

function plotFigure({ title, unit, times, lines }) {
  const chart = make("div", { class: "chart", tabindex: 0, role: "group", "aria-label": `${title}. Arrow keys move the cursor.` });
  const readout = make("p", { class: "readout", "aria-live": "polite" });
  const values = lines.flatMap(([, points]) => points).filter((value) => value !== null);
  const step = roundStep(values.reduce((a, b) => Math.max(a, b), 0) || 1, 4);
  const top = step * Math.max(1, Math.ceil(values.reduce((a, b) => Math.max(a, b), 0) / step));
  const [left, height, seconds] = [44, 130, times.at(-1)];
  const y = (value) => height - (Math.max(0, value) * (height - 8)) / top;
  let wide = 1, at = 0, cursor;
  const x = (time) => left + (wide * time) / seconds;

  function point(index) {
    at = clamp(index, 0, times.length - 1);
    cursor.setAttribute("d", `M${x((times[at] + (times[at - 1] ?? 0)) / 2)} 0V${height}`);
    const shown = lines.map(([name, points]) => `${name} ${points[at] == null ? "not counted" : figure(points[at])}`);
    readout.textContent = `${+times[at].toPrecision(3)} s: ${shown.join(", ")} ${unit}`;
  }
  const paint = (width) => {
    wide = width - left - 2;
    const rules = Array.from({ length: Math.round(top / step) + 1 }, (_, index) => [
      draw("path", { d: `M${left} ${y(index * step)}h${wide}`, class: "rule" }),
      draw("text", { x: left - 6, y: y(index * step) + 4, "text-anchor": "end" }, figure(index * step)),
    ]);
    // A value holds for its whole interval, and a missing one leaves a gap.
    const paths = lines.map(([, points], index) => {
      const d = points.map((value, place) =>
        value === null ? "" : `${points[place - 1] == null ? "M" : "L"}${x(times[place - 1] ?? 0)} ${y(value)}H${x(times[place])}`);
      return draw("path", { d: d.join(""), stroke: colourOf(index), "stroke-width": 1.6, fill: "none" });
    });
    cursor = draw("path", { class: "cursor" });
    const axis = timeAxis(seconds, left, wide, height);
    chart.replaceChildren(draw("svg", { height: height + 22, "aria-hidden": true }, ...rules.flat(), ...paths, ...axis, cursor));
  };
  chart.onpointerdown = chart.onpointermove = ({ clientX }) => {
    const index = times.findIndex((time) => x(time) >= clientX - chart.getBoundingClientRect().left);
    point(index < 0 ? times.length : index);
  };
  chart.onfocus = () => point(at);
  onKeys(chart, { ArrowLeft: () => point(at - 1), ArrowRight: () => point(at + 1), Home: () => point(0), End: () => point(times.length) });
  const legend = make("ul", { class: "legend" }, ...(lines.length > 1 ? lines.map(([name], index) => swatch(colourOf(index), name)) : []));
  const caption = make("figcaption", {}, title, " ", make("span", { class: "quiet" }, unit));
  return [make("figure", {}, caption, chart, legend, readout), chart, paint];
}

// All are placed before any is painted, since each one's width depends on how many there are.
function showFigures(id, figures) {
  if (figures.length) byId(id).append(...figures.map(([element]) => element));
  figures.forEach(([, chart, paint]) => whenSized(chart, paint));
}

if (data.timeline) showTimeline(data.timeline);
showFigures("tracks", data.tracks.map((track) => trackFigure(track, data.timeline?.seconds || track.marks.at(-1)[0] || 1)));
showFigures("plots", data.plots.map(plotFigure));
