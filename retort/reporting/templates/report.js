// Data reaches the page only as text nodes, and only one page of rows is ever built.
const PAGE = 50;
const runs = JSON.parse(document.getElementById("data").textContent);
const form = document.getElementById("controls");
const fields = form.elements;
let page = 0;

function make(tag, children = [], properties = {}) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function button(label, action) {
  return make("button", [label], { onclick: event => action(event.target) });
}

// Covered text is not in the page at all until it is asked for.
function cover(hidden, label, build) {
  return hidden && !fields.uncover.checked ? button(label, self => self.replaceWith(build())) : build();
}

// Marks the words that none of the other texts has.
function marked(text, others) {
  const bare = word => word.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
  const known = new Set(others.flatMap(other => other.split(/\s+/)).map(bare));
  const isNew = part => others.length && bare(part) && !known.has(bare(part));
  return make("p", text.split(/(\s+)/).map(part => (isNew(part) ? make("mark", [part]) : part)));
}

function outputCell(run, row, others) {
  if (!row) return make("td");
  const score = row.score === null ? "" : `${run.metric} ${row.score.toFixed(3)} `;
  return make("td", [
    cover(run.covered && row.problem && row.output, "Show unfit output", () => marked(row.output, others)),
    make("p", [score, make("span", [row.problem ?? ""], { className: "problem" })], { className: "aside" }),
  ]);
}

function details(run, row, width) {
  const dropped = row.dropped.map(([step, output, problem]) =>
    make("p", [make("span", [`${step}: ${problem ?? "another came first"}. `], { className: "problem" }), output]));
  const prompt = make("pre", [run.prefix + row.prompt]);
  const content = cover(run.covered, "Show the prompt and dropped candidates", () => make("div", [...dropped, prompt]));
  return make("tr", [make("td", [content], { colSpan: width })], { className: "details" });
}

function line(run, other, { row, twin }) {
  const toggle = button("Details", () =>
    tr.nextSibling?.className === "details" ? tr.nextSibling.remove() : tr.after(details(run, row, tr.cells.length)));
  const tr = make("tr", [
    make("td", [make("p", [row.key]), toggle]),
    make("td", [cover(run.covered, "Show input", () => make("p", [row.input]))]),
    outputCell(run, row, twin ? [twin.output] : row.references),
    ...(other ? [outputCell(other, twin, [row.output])] : []),
    make("td", row.references.map(text => make("p", [text]))),
  ]);
  return tr;
}

const FILTERS = {
  all: () => true,
  unfit: ({ row }) => row.problem,
  dropped: ({ row }) => row.dropped.length,
  changed: ({ row, twin }) => twin && twin.output !== row.output,
};
const ORDERS = {
  input: () => 0,
  worst: ({ row }) => row.score ?? 2,
  best: ({ row }) => -(row.score ?? -2),
  moved: ({ row, twin }) => (twin ? -Math.abs(row.score - twin.score) : 1),
};

function draw() {
  const run = runs[fields.run.value], other = runs[fields.other.value];
  const twins = new Map(other?.rows.map(row => [row.key, row]));
  const search = fields.search.value.toLowerCase(), order = ORDERS[fields.order.value];
  const found = run.rows
    .filter(row => (row.text ??= [row.key, row.input, row.output, ...row.references].join("\n").toLowerCase()).includes(search))
    .map(row => ({ row, twin: twins.get(row.key) }))
    .filter(FILTERS[fields.filter.value])
    .sort((a, b) => order(a) - order(b));
  const start = page * PAGE, shown = found.slice(start, start + PAGE);
  const titles = ["Row", "Input", "Output", ...(other ? [other.name] : []), "References"];
  document.querySelector("#rows thead").replaceChildren(make("tr", titles.map(title => make("th", [title]))));
  document.querySelector("#rows tbody").replaceChildren(...shown.map(pair => line(run, other, pair)));
  document.getElementById("count").textContent = found.length
    ? `${start + 1} to ${start + shown.length} of ${found.length} rows. Marked words are not in ${other ? "the other output" : "any reference"}.`
    : "No row matches.";
  document.getElementById("previous").disabled = page === 0;
  document.getElementById("next").disabled = start + PAGE >= found.length;
}

for (const select of [fields.run, fields.other]) select.append(...runs.map((run, place) => new Option(run.name, place)));
fields.run.value = Math.max(0, runs.findIndex(run => run.metric));
form.oninput = () => { page = 0; draw(); };
form.onsubmit = event => event.preventDefault();
document.getElementById("previous").onclick = () => { page -= 1; draw(); };
document.getElementById("next").onclick = () => { page += 1; draw(); };
draw();
