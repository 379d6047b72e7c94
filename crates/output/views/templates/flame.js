function showFlame({ names, nodes, hasStacks }) {
  const ROW = 22, NARROWEST = 1.5;
  const root = { name: "all", module: "", listing: null, size: 1e6, start: 0, depth: 0, children: [] };
  const path = [root];
  for (const [depth, index, size] of nodes) {
    const [name, module, listing] = names[index], parent = path[depth - 1], before = parent.children.at(-1);
    const start = before ? before.start + before.size : parent.start;
    parent.children.push((path[depth] = { name, module, listing, size, start, depth, parent, children: [] }));
  }
  const [graph, readout, search] = ["flame", "frame", "search"].map(byId);
  const hint = hasStacks
    ? "Callers are on top, and width is time. Click or Enter zooms, arrows move, C opens the code, Escape zooms out."
    : "This recording has no call stacks; record with -g or --call-graph dwarf.";
  let zoomed = root, current = root, buttons = new Map();

  // The kernel is cool, libraries are yellow to green, and the program is warm.
  function toneOf({ name, module }) {
    const jitter = [...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 997, 0) % 22;
    return jitter + (module.startsWith("[kernel") ? 235 : /\.so\b|^\[/.test(module) ? 100 : 40);
  }

  function matcher() {
    const text = search.value.toLowerCase();
    let pattern = null;
    try { pattern = new RegExp(search.value, "i"); } catch { /* Names hold brackets, so plain text is as likely. */ }
    return (node) => text !== "" && node !== root && (node.name.toLowerCase().includes(text) || !!pattern?.test(node.name));
  }

  function describe(node) {
    const link = node.listing === null ? [] : [" · ", make("a", { href: `#code-${node.listing}` }, "source and assembly")];
    const module = node.module ? ` in ${node.module}` : "";
    readout.replaceChildren(make("span", { class: "code" }, node.name), `${module}: ${percent(node.size / 1e6)} of all`, ...link);
  }

  function paint() {
    const isMatch = matcher(), least = (NARROWEST * zoomed.size) / graph.clientWidth, shown = [];
    for (let above = zoomed.parent; above; above = above.parent) shown.unshift(above);
    for (const waiting = [zoomed]; waiting.length; ) {
      shown.push(waiting.pop());
      waiting.push(...shown.at(-1).children.filter((child) => child.size >= least));
    }
    buttons = new Map(shown.map((node) => {
      const isAbove = node.depth < zoomed.depth || node === root;
      const [left, width] = isAbove ? [0, 1] : [(node.start - zoomed.start) / zoomed.size, node.size / zoomed.size];
      const button = make("button", {
        type: "button",
        tabindex: -1,
        class: (isAbove ? "above" : "") + (isMatch(node) ? " match" : ""),
        style: `left:${100 * left}%;width:${100 * width}%;top:${node.depth * ROW}px;--tone:${toneOf(node)}`,
        "aria-label": `${node.name}, ${percent(node.size / 1e6)}`,
      }, width * graph.clientWidth > 28 ? node.name : "");
      button.onclick = () => zoom(node);
      button.onpointerenter = button.onfocus = () => describe(node);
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

  search.oninput = () => {
    const isMatch = matcher();
    let matched = 0;
    for (const waiting = [root]; waiting.length; ) {
      const node = waiting.pop();
      if (isMatch(node)) matched += node.size;
      else node.children.forEach((child) => waiting.push(child));
    }
    byId("matched").textContent = search.value ? `${percent(matched / 1e6)} of all matches` : "";
    paint();
  };
  const openCode = () => current.listing !== null && showCodeAt(`#code-${current.listing}`);
  onKeys(graph, {
    ArrowUp: () => moveTo(current.parent),
    ArrowDown: () => moveTo(current.children.find((child) => buttons.has(child))),
    ArrowLeft: () => sideways(-1),
    ArrowRight: () => sideways(1),
    Escape: () => zoom(root),
    c: openCode,
    C: openCode,
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select")) return;
    event.preventDefault();
    search.focus();
  });
  // The link under the graph stays that of the chosen frame while the pointer travels to it.
  graph.onpointerleave = () => (current === root ? (readout.textContent = hint) : describe(current));
  byId("reset").onclick = () => zoom(root);
  readout.textContent = hint;
  whenSized(graph, paint);
}

if (data.flame) showFlame(data.flame);
