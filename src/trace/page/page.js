// The viewer. Whatever comes from the guest only ever becomes a text node.
"use strict";

const ROW_HEIGHT = 22;
const MAX_REGIONS = 400;
const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

const byId = id => document.getElementById(id);
const hex = number => "0x" + number.toString(16);
const mark = (node, current) => current ? node.setAttribute("aria-current", "true") : node.removeAttribute("aria-current");
const tint = protection => protection.includes("x") ? "code" : protection.includes("w") ? "data" : "constant";
const shorten = (text, length) => text.length > length ? text.slice(0, length - 1) + "…" : text;

function size(bytes) {
  const power = bytes < 1 ? 0 : Math.floor(Math.log2(Number(bytes)) / 10);
  return `${+(Number(bytes) / 1024 ** power).toFixed(1)} ${UNITS[power]}`;
}

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => build(document.createElementNS(byId("graph").namespaceURI, tag), attributes, children);
const spans = (...texts) => texts.map(text => html("span", {}, text));

// A list that makes only the rows that are in view. Returns the function that draws it again.
function virtualList(container, items, makeRow) {
  const content = html("div", { style: `height: ${items.length * ROW_HEIGHT}px` });
  container.replaceChildren(content);
  container.onscroll = () => {
    const first = Math.floor(container.scrollTop / ROW_HEIGHT);
    const visible = items.slice(first, first + Math.ceil(container.clientHeight / ROW_HEIGHT) + 1);
    content.replaceChildren(...visible.map((item, offset) =>
      build(makeRow(item, first + offset), { style: `top: ${(first + offset) * ROW_HEIGHT}px` }, [])));
  };
  container.onscroll();
  return container.onscroll;
}

// Sorts one process's records into steps, and the things that exist from one step to another.
function digest(records) {
  const model = { steps: [], phases: [], regions: [], modules: [], imports: [] };
  const modules = new Map();
  let phase = "load";
  const region = (name, kind, start, bytes) => {
    const added = { name, kind, start: BigInt(start), size: BigInt(bytes), from: model.steps.length, until: Infinity };
    model.regions.push(added);
    return added;
  };
  for (const record of records) {
    const step = model.steps.length, module = modules.get(record.module);
    switch (record.event) {
      case "trace":
        continue;
      case "phase":
        phase = record.name;
        model.phases.push({ ...record, step });
        break;
      case "address_space": {
        // After execve, the process starts afresh.
        model.regions.forEach(old => old.until = Math.min(old.until, step));
        region("reserved for the system", "system", record.user_end, 2n ** BigInt(record.bits) - BigInt(record.user_end));
        region("unmapped, to catch null", "system", 0, record.user_start);
        break;
      }
      case "module_mapped": {
        const added = region(record.module, record.built_in ? "system" : "constant", record.base, record.size);
        modules.set(record.module, Object.assign(added, { record, sections: [], needs: new Set() }));
        model.modules.push(added);
        break;
      }
      case "module_unmapped":
        if (module) module.until = step;
        break;
      case "section_mapped": {
        const isStep = module === model.modules.find(it => !it.record.built_in);
        module?.sections.push({ ...record, from: isStep ? step : module.from });
        if (!isStep) continue;
        break;
      }
      case "import_bound":
        module?.needs.add(modules.get(record.provider));
        model.imports.push({ ...record, key: [record.module, record.symbol, record.provider, ...record.via].join(" ").toLowerCase() });
        if (record.lazy) break;
        if (model.steps.at(-1)?.importer !== record.module) {
          model.steps.push({ label: "imports", importer: record.module, module: record.module, count: 0, details: [], phase });
        }
        model.steps.at(-1).text = `${record.module}: ${++model.steps.at(-1).count} bound`;
        continue;
      case "stack": region("stack", "private", record.address, record.size); break;
      case "heap": region("heap", "data", record.address, 0); break;
      case "process_environment": region("PEB", "private", record.peb, 0); break;
      case "thread_environment": region(`TEB of thread ${record.thread}`, "private", record.teb, 0); break;
    }
    model.steps.push({ ...record, phase });
  }
  return model;
}

function drawSpace(model, index, chosen) {
  const step = model.steps[index], address = step.address && BigInt(step.address);
  const live = model.regions.filter(it => it.from <= index && index < it.until).slice(0, MAX_REGIONS);
  live.sort((a, b) => a.start < b.start ? 1 : -1);
  const holds = it => address > 0n && it.start <= address && address < it.start + it.size;
  const current = live.find(it => it.from === index) ?? live.find(holds) ?? live.find(it => it.name === step.module);
  const nodes = live.flatMap((region, position) => {
    const parts = region === chosen ? region.sections.filter(it => it.from <= index).reverse() : [];
    const block = html("div", { class: `block ${region.kind}` },
      html("div", {}, ...spans(region.name, region.size ? size(region.size) : "")),
      ...parts.map(it => html("div", { class: `part ${tint(it.protection)}` }, ...spans(it.name, `${it.protection} ${size(it.size)}`))));
    const node = html("div", { class: "region" }, ...spans(hex(region.start)), block);
    mark(node, region === current);
    const below = live[position + 1], gap = below?.size ? region.start - below.start - below.size : 0n;
    return gap >= 1n << 20n ? [node, html("div", { class: "gap" }, `⋮ ${size(gap)}`)] : [node];
  });
  const space = byId("space");
  space.replaceChildren(...nodes);
  const shown = space.querySelector("[aria-current]");
  if (shown) space.scrollTop = shown.offsetTop - (space.clientHeight - shown.offsetHeight) / 2;
}

function drawSections(module) {
  const [FILE, MEMORY, WIDTH, TOP] = [70, 340, 130, 28];
  const height = bytes => 15 + 1.2 * Math.max(0, Math.log2(bytes + 1) - 9);
  const nodes = [
    svg("text", { x: FILE, y: 14, class: "soft" }, `file, ${size(module.record.file_size)}`),
    svg("text", { x: MEMORY, y: 14, class: "soft" }, `memory, ${size(module.size)}`),
  ];
  const inFile = module.sections.filter(it => it.file_size).sort((a, b) => a.file_offset - b.file_offset);
  const fileTop = new Map();
  let fileEnd = TOP, y = TOP;
  for (const section of inFile) {
    fileTop.set(section, fileEnd);
    fileEnd += height(section.file_size) + 2;
  }
  for (const section of module.sections) {
    const tall = height(section.size), name = shorten(section.name, 12), top = fileTop.get(section);
    const group = svg("g", { class: tint(section.protection) }, svg("title", {}, section.text),
      svg("rect", { x: MEMORY, y, width: WIDTH, height: tall, rx: 2, class: section.file_size ? "" : "zeros" }),
      svg("text", { x: MEMORY + 6, y: y + tall / 2 }, name),
      svg("text", { x: MEMORY + WIDTH - 6, y: y + tall / 2, "text-anchor": "end", class: "soft" }, section.protection),
      svg("text", { x: MEMORY + WIDTH + 6, y: y + tall / 2, class: "soft" }, section.address));
    if (top !== undefined) {
      const [left, short] = [FILE + WIDTH, height(section.file_size)], middle = (left + MEMORY) / 2;
      const filled = y + Math.max(2, tall * section.file_size / section.size);
      group.append(
        svg("path", { class: "band", d: `M${left} ${top}C${middle} ${top} ${middle} ${y} ${MEMORY} ${y}V${filled}` +
          `C${middle} ${filled} ${middle} ${top + short} ${left} ${top + short}Z` }),
        svg("rect", { x: FILE, y: top, width: WIDTH, height: short, rx: 2 }),
        svg("text", { x: FILE + 6, y: top + short / 2 }, size(section.file_size)),
        svg("text", { x: FILE - 6, y: top + short / 2, "text-anchor": "end", class: "soft" }, section.file_offset));
    }
    nodes.push(group);
    y += tall + 8;
  }
  build(byId("sections"), { width: MEMORY + WIDTH + 110, height: Math.max(y, fileEnd) + 4 }, []).replaceChildren(...nodes);
}

// Each module's column is past those of the modules that import from it, as far as cycles allow.
function columnsOf(modules) {
  const order = [], seen = new Set();
  const visit = module => {
    if (!module || seen.has(module)) return;
    seen.add(module);
    module.needs.forEach(visit);
    order.unshift(module);
  };
  modules.forEach(visit);
  const depth = new Map(modules.map(module => [module, module.record.built_in ? 1 : 0]));
  order.forEach((module, position) => module.needs.forEach(needed => {
    if (order.indexOf(needed) > position) depth.set(needed, Math.max(depth.get(needed), depth.get(module) + 1));
  }));
  const columns = [];
  modules.forEach(module => (columns[depth.get(module)] ??= []).push(module));
  return columns.filter(Boolean);
}

// Returns the function that brings the graph up to date.
function drawGraph(modules, choose) {
  const [WIDTH, HEIGHT, ACROSS, DOWN] = [132, 20, 170, 28];
  const columns = columnsOf(modules), rows = Math.max(1, ...columns.map(column => column.length));
  const places = new Map(columns.flatMap((column, x) => column.map((module, y) =>
    [module, { x: 12 + x * ACROSS, y: 12 + (y + Math.min(rows - column.length, 8) / 2) * DOWN }])));
  const edges = modules.flatMap(module => [...module.needs].filter(needed => needed && needed !== module).map(needed => {
    const from = places.get(module), to = places.get(needed), [y1, y2] = [from.y + HEIGHT / 2, to.y + HEIGHT / 2];
    const d = `M${from.x + WIDTH} ${y1}C${from.x + WIDTH + 24} ${y1} ${to.x - 24} ${y2} ${to.x} ${y2}`;
    return { module, needed, node: svg("path", { class: "edge", d }) };
  }));
  const nodes = modules.map(module => {
    const { x, y } = places.get(module), box = { x, y, width: WIDTH, height: HEIGHT, rx: 4 };
    const node = svg("g", { class: module.kind }, svg("title", {}, module.record.path),
      svg("rect", { ...box, style: "fill: var(--panel); fill-opacity: 1" }), svg("rect", box),
      svg("text", { x: x + 6, y: y + HEIGHT / 2 }, shorten(module.name, 18)));
    node.onclick = () => choose(module);
    return node;
  });
  build(byId("graph"), { width: columns.length * ACROSS - 14, height: rows * DOWN + 16 }, [])
    .replaceChildren(...edges.map(edge => edge.node), ...nodes);
  return (index, chosen) => {
    edges.forEach(edge => mark(edge.node, edge.module === chosen || edge.needed === chosen));
    nodes.forEach((node, position) => {
      mark(node, modules[position] === chosen);
      node.classList.toggle("later", index < modules[position].from || index >= modules[position].until);
    });
  };
}

function showImports(imports) {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const found = imports.filter(it => words.every(word => it.key.includes(word)));
  byId("matches").textContent = `${found.length} of ${imports.length}`;
  byId("imports").scrollTop = 0;
  virtualList(byId("imports"), found, it => html("div", { class: "row", title: it.text },
    ...spans(it.module, it.symbol, `→ ${it.provider}`, it.address, it.lazy ? "on first call" : it.via.join(" → "))));
}

function show(records) {
  const model = digest(records), { steps, phases, modules } = model;
  let index = 0, chosen = modules.find(module => !module.record.built_in);
  const last = event => records.findLast(record => record.event === event);
  const facts = [records.find(record => record.event === "headers")?.format, last("runtime")?.name,
    `${modules.length} modules`, `${model.imports.length} imports`, last("exit")?.text];
  byId("summary").textContent = facts.filter(Boolean).join(" · ");

  const buttons = phases.map((phase, position) => {
    const spent = phases[position + 1]?.instructions - phase.instructions;
    const button = html("button", { "data-phase": phase.name, title: phase.text }, html("b", {}, phase.name),
      html("small", {}, spent > 0 ? `${spent.toLocaleString("en")} instructions` : spent === 0 ? "no guest code" : "the end"));
    button.style.flexGrow = 4 + Math.log10(Math.max(1, spent || 1));
    button.onclick = () => go(phase.step);
    return button;
  });
  byId("timeline").replaceChildren(...buttons);

  const list = byId("steps");
  const drawSteps = virtualList(list, steps, (step, position) => {
    const classes = `row ${step.event === "phase" ? "phase" : ""} ${position > index ? "later" : ""}`;
    const row = html("div", { class: classes, "data-phase": step.phase }, ...spans(step.label, step.text));
    mark(row, position === index);
    row.onclick = () => go(position);
    return row;
  });
  const updateGraph = drawGraph(modules, choose);

  function choose(module) {
    chosen = module;
    byId("module").selectedIndex = modules.indexOf(module);
    if (module) drawSections(module);
    go(index);
  }

  function go(wanted) {
    index = Math.max(0, Math.min(wanted, steps.length - 1));
    const step = steps[index], top = index * ROW_HEIGHT, phase = phases.findLast(it => it.step <= index);
    if (top < list.scrollTop || top + ROW_HEIGHT > list.scrollTop + list.clientHeight) list.scrollTop = top - list.clientHeight * 0.7;
    byId("slider").value = index;
    byId("position").textContent = `${index + 1} of ${steps.length}`;
    byId("detail").textContent = [`${step.label}: ${step.text}`, ...step.details].join("\n");
    buttons.forEach((button, position) => mark(button, phases[position] === phase));
    drawSteps();
    drawSpace(model, index, chosen);
    updateGraph(index, chosen);
  }

  byId("module").replaceChildren(...modules.map(module => html("option", {}, module.name)));
  byId("module").onchange = event => choose(modules[event.target.selectedIndex]);
  byId("slider").max = steps.length - 1;
  byId("slider").oninput = event => go(+event.target.value);
  byId("back").onclick = () => go(index - 1);
  byId("forward").onclick = () => go(index + 1);
  byId("search").oninput = () => showImports(model.imports);
  document.onkeydown = event => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (move && !event.target.matches("input, select")) go(index + move);
  };
  window.onresize = () => go(index);
  index = phases.find(phase => phase.name === "main")?.step ?? steps.length - 1;
  choose(chosen);
  showImports(model.imports);
}

document.addEventListener("DOMContentLoaded", () => {
  const processes = new Map();
  for (const line of byId("records").textContent.split("\n").filter(line => line.endsWith("}"))) {
    const record = JSON.parse(line);
    if (!processes.has(record.process)) processes.set(record.process, []);
    processes.get(record.process).push(record);
  }
  const all = [...processes.values()], picker = byId("process"), name = all[0][0].text.split("/").pop();
  byId("program").textContent = name;
  document.title = `${name} · premain trace`;
  picker.hidden = all.length < 2;
  picker.append(...[...processes.keys()].map(id => html("option", {}, id === null ? "first process" : `child ${id}`)));
  picker.onchange = () => show(all[picker.selectedIndex]);
  show(all[0]);
});
