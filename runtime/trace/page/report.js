// Draws the report from its figures. Names enter the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("figures").textContent);
const UNEVEN = 1.25;  // As in the hints.
const numPes = run.pes.length;
const sum = (values) => values.reduce((a, b) => a + b, 0);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);

function withUnit(amount, step, units) {
  let unit = 0;
  for (; amount >= step && unit + 1 < units.length; ++unit) amount /= step;
  return `${unit === 0 ? Math.round(amount) : Number(amount.toPrecision(3))} ${units[unit]}`;
}
const time = (seconds) => withUnit(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"]);
const size = (bytes) => withUnit(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const count = (number) => number.toLocaleString("en-US");
const percent = (part) => `${Math.round(100 * part)}%`;
const factor = (ratio) => `${ratio.toFixed(2)}×`;
const plural = (number, one, many) => `${count(number)} ${number === 1 ? one : many}`;

const groupStart = (group) => group * run.group_size;
const groupSize = (group) => Math.min(run.group_size, numPes - groupStart(group));
function groupName(group) {
  const first = groupStart(group);
  return groupSize(group) === 1 ? `PE ${first}` : `PEs ${first}–${first + groupSize(group) - 1}`;
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const chart = (width, height, title, ...children) =>
  svg("svg", {viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title}, ...children);
const label = (x, y, anchor, text, style = "") =>
  svg("text", {x, y, "text-anchor": anchor, class: style}, text);

// `describe` gets the pointer's place in `node`, from 0 to just under 1 each way.
function withTip(node, describe) {
  const tip = byId("tip");
  const within = (part) => Math.min(Math.max(part, 0), 0.99999);
  node.addEventListener("pointermove", (event) => {
    const box = node.getBoundingClientRect();
    tip.textContent = describe(within((event.clientX - box.left) / box.width),
                               within((event.clientY - box.top) / box.height));
    tip.hidden = false;
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${event.clientY + 14}px`;
  });
  node.addEventListener("pointerleave", () => (tip.hidden = true));
  return node;
}

// One pixel a cell, stretched over `box`. `shares` gives a cell's busy and runtime parts.
function heatMap(box, rows, columns, shares) {
  const [idle, busy, runtime] = [[237, 240, 245], [37, 99, 201], [240, 166, 58]];
  const canvas = html("canvas", {width: columns, height: rows});
  const image = new ImageData(columns, rows);
  for (let cell = 0; cell < rows * columns; ++cell) {
    const [b, r] = shares(Math.floor(cell / columns), cell % columns);
    const colour = idle.map((base, i) => base + b * (busy[i] - base) + r * (runtime[i] - base));
    image.data.set([...colour, 255], 4 * cell);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return svg("image", {...box, href: canvas.toDataURL(), preserveAspectRatio: "none"});
}

// Up to `most` of 0 to `length` - 1, a power of two apart.
function ticks(length, most) {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(length / most)));
  return Array.from({length: Math.ceil(length / step)}, (_, i) => i * step);
}

const bar = (...parts) => html("div", {class: "bar"}, parts.map(
  ([style, part]) => html("span", {class: style, style: `width: ${100 * part}%`})));

// Shows the first `most` items in `holder`, and a button for the rest.
function showSome(holder, items, most, draw) {
  holder.append(...items.slice(0, most).map(draw));
  if (items.length <= most) return [];
  const button = html("button", {}, `Show all ${count(items.length)}`);
  button.addEventListener("click", () => {
    for (const item of items.slice(most)) holder.append(draw(item));
    button.remove();
  });
  return [button];
}

function table(id, headings, items, cellsOf, most = 12) {
  if (items.length === 0) return byId(id).remove();
  const body = html("tbody", {});
  const cell = (content) => (content.tagName === "TD" ? content : html("td", {}, content));
  const more = showSome(body, items, most, (item) => html("tr", {}, cellsOf(item).map(cell)));
  const head = html("thead", {}, html("tr", {}, headings.map((text) => html("th", {}, text))));
  byId(id).append(html("table", {}, head, body), ...more);
}

// A balancing's "after" is only a forecast; the next one's "before" is what came of it.
function imbalanceHeadline() {
  if (run.balancings.length === 0) return [factor(run.imbalance), "busiest PE over the mean"];
  const [first, last] = [run.balancings[0], run.balancings.at(-1)];
  const [end, words] = first === last
    ? [last.imbalance_after, "imbalance, then as expected"]
    : [last.imbalance_before, "imbalance at first, last balancing"];
  return [`${factor(first.imbalance_before)} → ${factor(end)}`, words];
}

function drawTop() {
  const note = (style, first, second) =>
    html("div", {class: `note ${style}`}, html("b", {}, first), html("p", {}, second));
  document.title = `${run.program}: Amulet report`;
  byId("program").append(run.program);
  byId("about").append(
    `${plural(numPes, "PE", "PEs")} in ${plural(run.processes, "process", "processes")}`);
  if (run.simulated) {
    byId("notices").append(note("", "Simulated: all times are modelled, not measured.",
      "Every method takes the same time, whatever it computes. Counts and sizes are exact."));
  }
  if (run.exit_code !== 0) {
    byId("notices").append(note("failure", `The job ended with code ${run.exit_code}.`, run.error));
  }
  const share = (kind) => percent(sum(run.pes.map((pe) => pe[kind])) / numPes / run.seconds);
  const headlines = [
    [time(run.seconds), run.simulated ? "modelled time" : "elapsed"],
    [share("busy"), `busy; ${share("runtime")} runtime, ${share("idle")} idle`],
    imbalanceHeadline(),
    [count(run.messages.count), `messages, ${size(run.messages.bytes)}`],
  ];
  byId("headlines").append(...headlines.map(([value, words]) =>
    html("div", {class: "headline"}, html("b", {}, value), html("p", {}, words))));
  byId("hints").append(...run.hints.map((hint) => note(hint.topic, hint.finding, hint.advice)));
}

function drawUtilization() {
  const {bin, busy, runtime} = run.timeline;
  const [groups, bins] = [busy.length, busy[0].length];
  const [left, width] = [62, 980];
  const all = {x: left, y: 22, width, height: 90};
  const each = {x: left, y: 124, width, height: groups === 1 ? 0 : Math.min(56 * groups, 256)};
  const bottom = each.y + each.height;
  const x = (seconds) => left + width * Math.min(seconds / run.seconds, 1);
  const meanOf = (rows) =>
    rows[0].map((_, i) => sum(rows.map((row, group) => row[i] * groupSize(group))) / numPes);
  const [meanBusy, meanRuntime] = [meanOf(busy), meanOf(runtime)];
  const area = ({y, height}, style, parts) => svg("path", {class: style, d:
    `M${left},${y + height}` +
    parts.map((part, i) => `V${y + height * (1 - part)}H${x((i + 1) * bin)}`).join("") +
    `V${y + height}Z`});
  const stack = (box, lower, upper) => svg("g", {},
    svg("rect", {...box, class: "idle"}),
    area(box, "runtime", lower.map((part, i) => Math.min(part + upper[i], 1))),
    area(box, "busy", lower));
  const row = each.height / groups;
  // A row too low for a chart shows its shares as a shade. The last bin is cut off at the end.
  const rows = row >= 32
    ? busy.map((parts, group) =>
      stack({...each, y: each.y + group * row, height: row - 4}, parts, runtime[group]))
    : svg("svg", each, heatMap({width: (width * bins * bin) / run.seconds, height: each.height},
                               groups, bins, (group, i) => [busy[group][i], runtime[group][i]]));
  const cover = (box, describe) => withTip(svg("rect", {...box, fill: "transparent"}), (u, v) => {
    const [who, b, r] = describe(Math.floor((u * run.seconds) / bin), Math.floor(v * groups));
    return `${who} at ${time(u * run.seconds)}\n${percent(b)} busy, ${percent(r)} runtime`;
  });

  const magnitude = 10 ** Math.floor(Math.log10(run.seconds / 8));
  const step = magnitude * [1, 2, 5, 10].find((m) => run.seconds / (m * magnitude) <= 10);
  const moments = Array.from({length: Math.ceil(run.seconds / step - 0.2)}, (_, i) => i * step);
  let free = 0;
  const markers = run.balancings.flatMap(({at}) => {
    const crowded = x(at) < free;
    if (!crowded) free = x(at) + 60;
    const line = {class: "marker", x1: x(at), x2: x(at), y1: 16, y2: crowded ? all.y : bottom};
    return [svg("line", line), crowded ? "" : label(x(at), 8, "middle", "balance", "strong")];
  });

  byId("utilization").append(
    html("div", {class: "legend"},
         ["busy", "runtime", "idle"].flatMap((kind) => [html("i", {class: kind}), kind])),
    chart(left + width + 4, bottom + 22, "Utilization over time",
      stack(all, meanBusy, meanRuntime),
      label(left - 8, all.y + 5, "end", "100%"),
      label(left - 8, all.y + all.height / 2, "end", "all PEs", "strong"),
      label(left - 8, all.y + all.height - 5, "end", "0%"),
      rows,
      ticks(groups > 1 ? groups : 0, 16).map((group) =>
        label(left - 8, each.y + row * (group + 0.5), "end", `PE ${groupStart(group)}`)),
      moments.map((at) => label(x(at), bottom + 14, "middle", at === 0 ? "0" : time(at))),
      markers,
      cover(all, (i) => ["All PEs", meanBusy[i], meanRuntime[i]]),
      cover(each, (i, group) => [groupName(group), busy[group][i], runtime[group][i]])));
  if (run.group_size > 1) {
    byId("utilization").append(html("p", {}, `A row is the mean of ${run.group_size} PEs.`));
  }
}

// A bar is the largest load in its group, so that no overloaded PE hides in a mean.
function loadBars(left, when, loads, imbalance, top) {
  const box = {x: left, y: 22, width: 156, height: 76};
  const peaks = run.timeline.busy.map(
    (_, group) => largest(loads.slice(groupStart(group), groupStart(group + 1))));
  const y = (load) => box.y + box.height * (1 - load / top);
  const step = box.width / peaks.length;
  const bars = peaks.map((load, i) =>
    `M${left + i * step},${y(0)}V${y(load)}h${step > 4 ? step * 0.85 : step}V${y(0)}Z`);
  const mean = y(sum(loads) / numPes);
  return svg("g", {},
    label(left, 11, "start", `${when} ${factor(imbalance)}`, "strong"),
    svg("rect", {...box, class: "idle"}),
    svg("path", {class: imbalance < UNEVEN ? "even" : "uneven", d: bars.join("")}),
    svg("line", {class: "marker", x1: left, x2: left + box.width, y1: mean, y2: mean}),
    withTip(svg("rect", {...box, fill: "transparent"}), (u) => {
      const group = Math.floor(u * peaks.length);
      return `${groupName(group)}: ${groupSize(group) > 1 ? "up to " : ""}${time(peaks[group])}`;
    }));
}

function drawBalancings() {
  if (run.balancings.length === 0) return byId("balancings").remove();
  const cards = html("div", {class: "cards"});
  const more = showSome(cards, run.balancings, 9, (each) => {
    const top = Math.max(largest(each.before), largest(each.after)) || 1;
    const pinned = each.pinned === 0 ? "" : `, ${count(each.pinned)} pinned`;
    return html("div", {},
      chart(328, 102, "Each PE's load before and after",
            loadBars(0, "before", each.before, each.imbalance_before, top),
            loadBars(172, "expected after", each.after, each.imbalance_after, top)),
      html("p", {}, `At ${time(each.at)}, ${each.balancer} moved ${count(each.moved)}${pinned}`));
  });
  const what = run.group_size > 1 ? `the largest of ${run.group_size} PEs` : "a PE";
  byId("balancings").append(
    html("div", {class: "legend"}, `a bar is ${what}; the line is the mean`), cards, ...more);
  if (run.balancings_omitted > 0) {
    byId("balancings").append(html(
      "p", {}, `${count(run.balancings_omitted)} more, from the middle of the run, are left out.`));
  }
}

function drawTraffic() {
  const groups = run.traffic.messages.length;
  const box = {x: 52, y: 38, width: 448, height: 448};
  const step = box.width / groups;
  const choice = html("select", {"aria-label": "What the matrix shows"}, Object.entries({
    messages: "All messages",
    bytes: "All bytes",
    direct_messages: "Messages of send and call",
    direct_bytes: "Bytes of send and call",
  }).map(([value, words]) => html("option", {value}, words)));
  const holder = html("div", {});
  const draw = () => {
    const matrix = run.traffic[choice.value];
    const text = choice.value.endsWith("bytes") ? size : count;
    const top = largest(matrix.flat());
    const shade = (value) => (value === 0 ? 0 : 0.12 + 0.88 * Math.sqrt(value / top));
    const middle = (group) => (group + 0.5) * step;
    const numbers = groups > 6 ? [] : matrix.flatMap((row, from) => row.map((value, to) => label(
      box.x + middle(to), box.y + middle(from), "middle", text(value),
      `cell ${shade(value) > 0.6 ? "inverse" : "strong"}`)));
    const cell = run.group_size > 1 ? `PEs are summed in groups of ${run.group_size}. ` : "";
    holder.replaceChildren(
      chart(504, 492, "Traffic from PE to PE",
        heatMap(box, groups, groups, (from, to) => [shade(matrix[from][to]), 0]),
        label(box.x + box.width / 2, 8, "middle", "to PE", "strong"),
        label(0, 27, "start", "from", "strong"),
        ticks(groups, 8).flatMap((group) => [
          label(box.x + middle(group), 27, "middle", `${groupStart(group)}`),
          label(box.x - 8, box.y + middle(group), "end", `${groupStart(group)}`)]),
        numbers,
        withTip(svg("rect", {...box, fill: "transparent"}), (u, v) => {
          const [from, to] = [Math.floor(v * groups), Math.floor(u * groups)];
          return `${groupName(from)} to ${groupName(to)}: ${text(matrix[from][to])}`;
        })),
      html("p", {}, `${cell}The darkest is ${text(top)}; shades follow the square root.`));
  };
  choice.addEventListener("change", draw);
  draw();
  byId("traffic").append(choice, holder);
}

function drawTables() {
  const mostTime = largest(run.methods.map((method) => method.seconds)) || 1;
  table("methods", ["method", "", "time", "calls", "a call", "longest run", "messages", "bytes"],
    run.methods, (m) => [
      m.runtime ? `${m.name} (runtime)` : m.name, bar(["busy", m.seconds / mostTime]),
      ...[time(m.seconds), count(m.calls), time(m.seconds / (m.calls || 1)), time(m.longest)].map(
        (text) => (m.runtime ? "–" : text)),
      count(m.messages), size(m.bytes)]);

  const longest = largest(run.regions.map((region) => region.seconds)) || 1;
  table("regions", ["region", "", "time", "count", "mean", "longest"], run.regions, (r) => [
    r.name, bar(["busy", r.seconds / longest]), time(r.seconds), count(r.count),
    time(r.seconds / r.count), time(r.longest)]);

  const commonest = largest(run.sizes.map((each) => each.count));
  table("sizes", ["size", "", "messages", "bytes"], run.sizes, (s) => [
    s.to === 0 ? "empty" : `under ${size(s.to + 1)}`, bar(["busy", s.count / commonest]),
    count(s.count), size(s.bytes)], Infinity);
  table("sizes", ["in all", "count", "bytes"],
    ["messages", "forwarded", "packets", "relayed", "migrations"],
    (kind) => [kind, count(run[kind].count), size(run[kind].bytes)]);

  table("strategies", ["name", "kind", "messages", "bytes", "hops", "bundles", "a bundle", "full"],
    run.strategies, (s) => [
      s.name, html("td", {class: "words"}, s.choice ? `${s.kind}; ${s.choice}` : s.kind),
      count(s.messages), size(s.bytes), count(s.hops), count(s.bundles),
      size(s.bundle_bytes / (s.bundles || 1)),
      s.bundle_room ? percent(s.bundle_bytes / s.bundle_room) : "–"]);

  const kinds = ["busy", "runtime", "idle"];
  table("pes", ["PE", "", ...kinds, "messages", "bytes", "peers", "queue peak", "pool peak"],
    run.pes.map((pe, rank) => ({...pe, rank})).sort((a, b) => b.busy - a.busy), (pe) => [
      `${pe.rank}`, bar(...kinds.map((kind) => [kind, pe[kind] / run.seconds])),
      ...kinds.map((kind) => percent(pe[kind] / run.seconds)), count(pe.messages), size(pe.bytes),
      count(pe.peers), size(pe.queue_peak), size(pe.pool_peak)], 16);
}

drawTop();
drawUtilization();
drawBalancings();
drawTraffic();
drawTables();
