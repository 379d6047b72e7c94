// `nodes` are in the order of a walk from the root. Returns every frame in that order, with the root first.
function framesOf(nodes, names) {
  const frames = [{ name: "all", module: "", listing: null, size: 1e6, start: 0, depth: 0, children: [] }];
  const path = [frames[0]];
  for (const [depth, index, size] of nodes) {
    const [name, module, listing] = names[index], parent = path[depth - 1], before = parent.children.at(-1);
    const start = before ? before.start + before.size : parent.start;
    parent.children.push((path[depth] = { name, module, listing, size, start, depth, parent, children: [] }));
    frames.push(path[depth]);
  }
  return frames;
}

// Names hold brackets and dots, so the text is a pattern only if no name has it as it stands.
function matching(frames, typed) {
  const named = typed ? frames.slice(1) : [], text = typed.toLowerCase();
  const plain = named.filter(({ name }) => name.toLowerCase().includes(text));
  if (plain.length || /^\[[^\]]*\]$/.test(typed)) return plain;
  try {
    const pattern = new RegExp(typed, "i");
    return named.filter(({ name }) => pattern.test(name));
  } catch {
    return [];
  }
}

// The kernel is cool, libraries are yellow to green, and the program is warm.
function toneOf({ name, module }) {
  const jitter = [...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 997, 0) % 22;
  return jitter + (module.startsWith("[kernel") ? 235 : /\.so\b|^\[/.test(module) ? 100 : 40);
}

function showFlame({ names, nodes, inverted, hasStacks }) {
  const ROW = 22, NARROWEST = 1.5, MOST_MARKED = 2000, RESTING_MS = 250;
  const [graph, readout, search, invert] = ["flame", "frame", "search", "invert"].map(byId);
  const views = [nodes, inverted].map((some) => framesOf(some, names));
  let frames = views[0], root = frames[0], zoomed = root, current = root, buttons = new Map();
  let matches = [], described = root, rested = root, resting;

  function hint() {
    if (!hasStacks) return "This recording has no call stacks; record with -g or --call-graph dwarf.";
    const layout = frames === views[0] ? "Callers are on top" : "The functions that do the work are on top, with their callers below";
    return `${layout}, and width is time. Click or Enter zooms, arrows move, C opens the code, Escape zooms out.`;
  }

  function describe(node) {
    described = node;
    const link = node.listing === null ? [] : [" · ", make("a", { href: `#code-${node.listing}` }, "source and assembly")];
    const words = [make("span", { class: "code" }, node.name), ` in ${node.module}: ${percent(node.size / 1e6)} of all`, ...link];
    readout.replaceChildren(...(node === root ? [hint()] : words));
  }

  // The pointer crosses other frames on its way to the link, so leaving the graph returns to the one it last rested on.
  function hover(node) {
    describe(node);
    clearTimeout(resting);
    resting = setTimeout(() => (rested = node), RESTING_MS);
  }

  function paint() {
    const least = (NARROWEST * zoomed.size) / graph.clientWidth, shown = [], isMatch = new Set(matches);
    for (let above = zoomed.parent; above; above = above.parent) shown.unshift(above);
    for (const waiting = [zoomed]; waiting.length; ) {
      shown.push(waiting.pop());
      waiting.push(...shown.at(-1).children.filter((child) => child.size >= least));
    }
    const isInView = ({ depth, start }) => depth > zoomed.depth && start >= zoomed.start && start < zoomed.start + zoomed.size;
    shown.push(...matches.filter((node) => node.size < least && isInView(node)).slice(0, MOST_MARKED));
    buttons = new Map(shown.map((node) => {
      const isAbove = node.depth < zoomed.depth || node === root;
      const [left, width] = isAbove ? [0, 1] : [(node.start - zoomed.start) / zoomed.size, node.size / zoomed.size];
      const button = make("button", {
        type: "button",
        tabindex: -1,
        class: (isAbove ? "above" : "") + (isMatch.has(node) ? " match" : ""),
        style: `left:${100 * left}%;width:${100 * width}%;top:${node.depth * ROW}px;--tone:${toneOf(node)}`,
        "aria-label": `${node.name}, ${percent(node.size / 1e6)}`,
      }, width * graph.clientWidth > 28 ? node.name : "");
      button.onclick = () => zoom(node);
      button.onpointerenter = () => hover(node);
      button.onfocus = () => describe((rested = node));
      return [node, button];
    }));
    if (!buttons.has(current)) current = zoomed;
    buttons.get(current).tabIndex = 0;
    graph.style.height = ROW * (1 + shown.reduce((deepest, node) => Math.max(deepest, node.depth), 0)) + "px";
    graph.classList.toggle("searching", search.value !== "");
    graph.replaceChildren(...buttons.values());
    byId("reset").disabled = zoomed === root;
  }

  function moveTo(node) {
    if (!buttons.has(node)) return;
    buttons.get(current).tabIndex = -1;
    buttons.get((current = node)).tabIndex = 0;
    buttons.get(node).focus();
    describe((rested = node));
  }

  function zoom(node) {
    zoomed = current = node;
    paint();
    moveTo(node);
  }

  function sideways(direction) {
    const row = [...buttons.keys()].filter((node) => node.depth === current.depth).sort((a, b) => a.start - b.start);
    moveTo(row[row.indexOf(current) + direction]);
  }

  function find() {
    const found = matching(frames, search.value);
    // A match under another is part of that one's time.
    let share = 0, end = 0;
    for (const { start, size } of found) if (start >= end) [share, end] = [share + size, start + size];
    matches = found.sort((a, b) => b.size - a.size);
    const count = `${matches.length} ${matches.length === 1 ? "frame" : "frames"}`;
    byId("matched").textContent = search.value ? `${count}, ${percent(share / 1e6)} of all` : "";
    byId("next").disabled = matches.length === 0;
    paint();
  }

  // From the largest to the smallest, and round again.
  const next = () => matches.length && zoom(matches[(matches.indexOf(zoomed) + 1) % matches.length]);

  invert.onclick = () => {
    frames = frames === views[0] ? views[1] : views[0];
    invert.setAttribute("aria-pressed", frames === views[1]);
    zoomed = current = rested = root = frames[0];
    describe(root);
    find();
  };
  search.oninput = find;
  onKeys(search, { Enter: next });
  onKeys(graph, {
    ArrowUp: () => moveTo(current.parent),
    ArrowDown: () => moveTo(current.children.find((child) => buttons.has(child))),
    ArrowLeft: () => sideways(-1),
    ArrowRight: () => sideways(1),
    Escape: () => zoom(root),
    n: next,
  });
  let isHovered = false;
  document.addEventListener("keydown", (event) => {
    if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
    const isAtGraph = isHovered || graph.contains(event.target);
    if (event.key.toLowerCase() === "c" && isAtGraph && described.listing !== null) openCode(described.listing);
    if (event.key !== "/") return;
    event.preventDefault();
    search.focus();
  });
  graph.onpointerenter = () => (isHovered = true);
  graph.onpointerleave = () => {
    isHovered = false;
    clearTimeout(resting);
    describe(rested);
  };
  byId("next").onclick = next;
  byId("reset").onclick = () => zoom(root);
  invert.hidden = !hasStacks;
  describe(root);
  whenSized(graph, paint);
}

if (data.flame) showFlame(data.flame);
