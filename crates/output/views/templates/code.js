const heat = (share) =>
  make("span", { class: "heat", style: `--share:${share ? 6 + 60 * Math.sqrt(share) : 0}%` }, share ? percent(share) : "");

// `address` is in hex, and may lie inside an instruction.
function showCode(index, address) {
  const { lines, instructions, notes, columns, is_script } = data.code[index];
  const [source, assembly] = [byId("source"), byId("assembly")];
  const option = (id, attributes, ...children) => make("div", { id, role: "option", ...attributes }, ...children);
  const gap = (text) => make("div", { class: "gap", "aria-hidden": true }, text);
  const listed = instructions.filter(Boolean);
  byId("function").value = index;
  byId("caveats").textContent = [...notes, columns.length ? `Further columns: ${columns.join(", ")}.` : ""].join(" ");

  const lineRows = lines.map(([, number, text, share], place) =>
    option(`line-${place}`, {}, heat(share), make("span", { class: "address" }, String(number)), text));
  source.replaceChildren(...lineRows.flatMap((row, place) => {
    const [[file, number], before] = [lines[place], lines[place - 1]];
    return before?.[0] !== file ? [gap(file), row] : before[1] + 1 < number ? [gap("⋯"), row] : [row];
  }));
  source.hidden = lines.length === 0;
  assembly.hidden = is_script;
  const codeRows = new Map(listed.map((instruction, place) => {
    const [at, text, share, , remark, isLooped, figures] = instruction;
    const cells = columns.map((_, column) => make("span", {}, figures[column] ?? ""));
    const said = remark ? [make("span", { class: "remark" }, ...withCode(remark))] : [];
    const parts = [heat(share), ...cells, make("span", { class: "address" }, at), text, ...said];
    return [instruction, option(`instruction-${place}`, { class: isLooped ? "looped" : "" }, ...parts)];
  }));
  assembly.replaceChildren(...instructions.map((instruction) => codeRows.get(instruction) ?? gap("⋯")));

  function mark(pane, chosen, related) {
    for (const row of pane.querySelectorAll("[role=option]")) {
      row.setAttribute("aria-selected", row === chosen);
      row.classList.toggle("related", related.includes(row));
    }
    if (!chosen) return;
    pane.setAttribute("aria-activedescendant", chosen.id);
    const top = chosen.offsetTop - pane.scrollTop;
    if (top < 20 || top > pane.clientHeight - 60) pane.scrollTop = chosen.offsetTop - pane.clientHeight / 2;
  }
  const hottest = (some) => some.reduce((best, other) => (other[2] > best[2] ? other : best), some[0]);
  const ofLine = (place) => listed.filter((instruction) => place !== null && instruction[3] === place);
  let [line, chosen] = [0, listed[0]];
  function choose(newLine, instruction) {
    [line, chosen] = [newLine ?? line, instruction ?? chosen];
    mark(source, lineRows[newLine], []);
    mark(assembly, codeRows.get(instruction), ofLine(newLine).map((own) => codeRows.get(own)));
  }
  const chooseLine = (place) => lines[place] && choose(place, hottest(ofLine(place)));
  const chooseInstruction = (instruction) => instruction && choose(instruction[3], instruction);
  lineRows.forEach((row, place) => (row.onclick = () => chooseLine(place)));
  codeRows.forEach((row, instruction) => (row.onclick = () => chooseInstruction(instruction)));
  source.move = (by) => chooseLine(line + by);
  assembly.move = (by) => chooseInstruction(listed[listed.indexOf(chosen) + by]);
  const wanted = address && listed.findLast(([at]) => BigInt("0x" + at) <= BigInt("0x" + address));
  chooseInstruction(wanted || hottest(listed));
}

function showCodeAt(link) {
  const [, index, address] = /^#code-(\d+)(?:-([0-9a-f]+))?$/.exec(link) ?? [];
  if (!data.code[index]) return;
  showCode(index, address);
  const pane = byId(data.code[index].is_script ? "source" : "assembly");
  byId("code").scrollIntoView();
  // On a narrow screen the panes are one above the other.
  pane.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest", inline: "start" });
  pane.focus({ preventScroll: true });
}

// The address says what is shown, so that Back and a reload return to it.
function openCode(index) {
  if (location.hash !== `#code-${index}`) history.pushState(null, "", `#code-${index}`);
  showCodeAt(location.hash);
}

if (data.code.length) {
  const title = ({ name, module, share }) => `${percent(share)}  ${name.slice(0, 80)}  (${module})`;
  byId("function").append(...data.code.map((listing, index) => make("option", { value: index }, title(listing))));
  byId("function").onchange = ({ target: { value } }) => {
    history.replaceState(null, "", `#code-${value}`);
    showCode(value);
  };
  for (const pane of [byId("source"), byId("assembly")]) {
    onKeys(pane, { ArrowUp: () => pane.move(-1), ArrowDown: () => pane.move(1) });
  }
  // A link that is already the address fires no change.
  document.addEventListener("click", (event) => event.target.hash === location.hash && showCodeAt(location.hash));
  addEventListener("hashchange", () => showCodeAt(location.hash));
  showCode(0);
  showCodeAt(location.hash);
}
