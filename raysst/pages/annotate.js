import { $, ask, complain, make, send, tried } from "./page.js";

const WHY = {
  random: "Drawn at random, so it gives the score. It has no suggestion.",
  uncertain: "The model is unsure of this text, and of those like it.",
  suspect: "Its noisy label is suspect.",
  likely: "The likeliest of the unread rows.",
};
const who = crypto.getRandomValues(new Uint32Array(4)).join("-");
// A copy of a tab has a copy of its storage, so the name is only kept across a reload.
const me = sessionStorage.getItem("who") ?? who;
sessionStorage.removeItem("who");
addEventListener("pagehide", () => sessionStorage.setItem("who", me));

let status = { classes: {}, descriptions: {} };
let row = null; // on show: id and cells, and `before` and `from` if it was opened from a list
let ticked = new Set();
let view = "label";
let busy = false;
const history = [];
const number = (value) => value.toLocaleString("en");

async function refresh() {
  const classes = JSON.stringify(status.descriptions);
  status = await ask("status");
  const encoding = status.encoded < status.rows ? ` Encoding: ${number(status.encoded)} rows so far.` : "";
  $("name").textContent = status.name;
  $("counts").textContent = `${number(status.labels)} labeled of ${number(status.rows)}.${encoding}`;
  $("sentence").textContent = status.sentence;
  $("noise").textContent = status.noise?.sentence ?? "";
  $("command").textContent = status.command;
  if (status.failure) $("noise").textContent += ` The model is not up to date: ${status.failure}`;
  if (classes !== JSON.stringify(status.descriptions)) drawChoices();
  drawCurve();
}

// Labeling

function present(shown) {
  row = shown;
  ticked = new Set(row?.before ?? []);
  $("filter").value = "";
  $("asking").hidden = !row;
  $("none").disabled = $("skip").disabled = !row;
  $("undo").disabled = !history.length;
  $("cells").dataset.id = row?.id ?? "";
  const given = row?.given?.length ? ` It is: ${row.given.join(", ")}.` : "";
  $("why").textContent = row ? (WHY[row.picked] ?? "You chose this row.") + given : "";
  const cells = row?.cells ?? [["", "No row is left, but for any that others are labeling."]];
  const parts = cells.map(([name, cell]) => [make("dt", {}, name), make("dd", { className: "text" }, cell)]);
  $("cells").replaceChildren(...parts.flat());
  drawChoices();
}

function matching() {
  const typed = $("filter").value.trim().toLowerCase();
  const names = status.order ?? [];
  const rank = (name) => {
    const own = name.toLowerCase();
    const described = status.descriptions[name].toLowerCase().includes(typed);
    return [own === typed, own.startsWith(typed), own.includes(typed), described, true].indexOf(true);
  };
  return typed ? names.filter((name) => rank(name) < 4).sort((a, b) => rank(a) - rank(b)) : names;
}

function drawChoices() {
  const buttons = matching().map((name, at) => {
    const suggested = row?.suggestion?.includes(name);
    const note = [suggested && "Suggested.", status.descriptions[name]].filter(Boolean).join(" ");
    const button = make(
      "button",
      { onclick: tried(() => choose(name)), className: suggested ? "suggested" : "" },
      at < 9 && make("kbd", {}, at + 1), " ", make("bdi", {}, name),
      note && make("span", { className: "note" }, note),
    );
    button.setAttribute("aria-pressed", ticked.has(name));
    return button;
  });
  const typed = $("filter").value.trim();
  if (typed && !buttons.length) {
    buttons.push(make("button", { onclick: tried(() => addAndChoose(typed)) }, `Add the class "${typed}"`));
  }
  $("choices").replaceChildren(...buttons);
  $("confirm").hidden = !status.multi_label;
  $("filter").placeholder = status.order?.length ? "Type to filter the classes" : "Type the first class";
}

async function addAndChoose(name) {
  await ask("classes", { name });
  await refresh();
  await choose(name);
}

async function choose(name) {
  if (!status.multi_label) return answer({ label: [name] });
  if (!ticked.delete(name)) ticked.add(name);
  $("filter").value = "";
  drawChoices();
}

// One step at a time, or a second key would answer a text that no one has seen.
async function step(work) {
  if (busy) return;
  busy = true;
  try {
    await work();
    complain("");
  } finally {
    busy = false;
  }
  await refresh();
}

const answer = (given) =>
  step(async () => {
    if (!row) return;
    const answered = row;
    if (!(given.skip && answered.before)) {
      await ask("answer", { id: answered.id, ...given });
      history.push(answered);
    }
    present(await ask("next", { who: me }));
    if (answered.from) await show(answered.from);
  });

const undo = () =>
  step(async () => {
    const last = history.at(-1);
    if (!last) return;
    await ask("answer", { id: last.id, label: last.before ?? null });
    history.pop();
    present({ ...last, from: null });
  });

async function onKey(event) {
  const { key, target } = event;
  if (view !== "label" || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target === $("token") || (target.tagName === "BUTTON" && ["Enter", " "].includes(key))) return;
  const typed = $("filter").value.trim();
  const suggested = row?.suggestion?.length && { label: row.suggestion };
  const keys = {
    0: () => answer({ label: [] }),
    Enter: () => {
      if (typed) return $("choices").firstChild.click();
      if (status.multi_label && ticked.size) return answer({ label: [...ticked] });
      return suggested && answer(suggested);
    },
    Escape: () => present(row),
    ...(!typed && { ArrowRight: () => answer({ skip: true }), ArrowLeft: undo }),
  };
  matching().slice(0, 9).forEach((name, at) => (keys[at + 1] = () => choose(name)));
  // Digits belong to a name that is being typed, if it goes on with them or is a new one.
  const longer = (typed + key).toLowerCase();
  const naming = typed && /^\d$/.test(key) &&
    (!matching().length || status.order.some((name) => name.toLowerCase().includes(longer)));
  if (Object.hasOwn(keys, key) && !naming) {
    event.preventDefault();
    if (!event.repeat) await keys[key]();
  } else if (key.length === 1 && key !== " ") {
    $("filter").focus();
  }
}

// The other views

function listed(id, text, note, before) {
  const open = async () => {
    present({ ...(await ask(`row?id=${encodeURIComponent(id)}`)), before, from: view });
    await show("label");
  };
  return make(
    "button", { className: "listed", onclick: tried(open) },
    note && make("span", { className: "note" }, `${note}: `), make("span", { className: "text" }, text),
  );
}

const whole = (found) => [found.text, found.text_pair].filter(Boolean).join("\n");

async function search() {
  if (!$("query").value.trim()) return;
  const rows = await ask("search", { query: $("query").value });
  const each = rows.map((found) => listed(found.id, whole(found), `By its ${found.found_by}`));
  $("found").replaceChildren(...(each.length ? each : ["Nothing is found yet."]));
}

async function pastAnswers(start) {
  const rows = await ask(`answers?start=${start}`);
  const each = rows.map((past) => {
    const names = [past.label].flat();
    return listed(past.id, whole(past), names.join(", ") || "no class", names);
  });
  if (start) $("past").append(...each);
  else $("past").replaceChildren(...each);
  $("more").hidden = $("past").children.length >= status.labels;
}

function classForm(old) {
  const name = make("input", { value: old, required: true, ariaLabel: `The name of ${old}` });
  const text = make("input", { value: status.descriptions[old], ariaLabel: `The description of ${old}` });
  const save = async () => {
    const same = (other) => other !== old && other.toLowerCase() === name.value.trim().toLowerCase();
    const merges = status.order.some(same);
    if (merges && !confirm(`Merge "${old}" into "${name.value}"? That cannot be undone.`)) return;
    if (name.value !== old) await ask("classes", { old, name: name.value });
    if (!merges) await ask("classes", { name: name.value, description: text.value });
    await show("classes");
  };
  const count = make("span", { className: "note" }, `${number(status.classes[old])} labeled`);
  return make("form", { className: "row", onsubmit: tried(save) }, name, text, count, make("button", {}, "Save"));
}

function drawCurve() {
  $("curve").hidden = !status.score;
  if (!status.score) return;
  const last = status.curve.at(-1).labels;
  const [x, y] = [(labels) => 30 + (310 * labels) / last, (score) => 175 - 165 * score];
  const shape = (tag, attributes, text = "") => {
    const element = document.createElementNS($("plot").namespaceURI, tag);
    for (const name in attributes) element.setAttribute(name, attributes[name]);
    element.textContent = text;
    return element;
  };
  const [low, high] = status.score.interval.macro_f1;
  $("plot").replaceChildren(
    ...[0, 0.25, 0.5, 0.75, 1].flatMap((level) => [
      shape("line", { x1: 30, x2: 350, y1: y(level), y2: y(level) }),
      shape("text", { x: 4, y: y(level) + 4 }, 100 * level),
    ]),
    ...[0, last / 2, last].map((at) => shape("text", { x: x(at), y: 192, "text-anchor": "middle" }, Math.round(at))),
    shape("line", { class: "interval", x1: x(last), x2: x(last), y1: y(low), y2: y(high) }),
    shape("polyline", { points: status.curve.map((at) => [x(at.labels), y(at.macro_f1)]).join(" ") }),
  );
}

const views = {
  label: () => document.activeElement.blur(),
  search: () => ($("query").focus(), search()),
  answers: () => pastAnswers(0),
  classes: () => $("class-list").replaceChildren(...status.order.map(classForm)),
  progress: () => {},
  async groups() {
    const cards = (await ask("groups")).map((group) =>
      make(
        "div", { className: "card" },
        make("b", {}, group.keywords.join(", ")),
        make("p", { className: "note" }, `${number(group.size)} rows, ${number(group.labeled)} labeled.`),
        ...group.ids.map((id, at) => listed(id, group.texts[at])),
      ));
    $("clusters").replaceChildren(...(cards.length ? cards : ["No row is encoded yet."]));
  },
};

async function show(name) {
  view = name;
  for (const button of document.querySelectorAll("nav button")) {
    button.setAttribute("aria-current", button.dataset.view === name);
    $(button.dataset.view).hidden = button.dataset.view !== name;
  }
  if (name !== "label") await refresh();
  await views[name]();
}

for (const button of document.querySelectorAll("nav button")) {
  button.onclick = tried(() => (complain(""), show(button.dataset.view)));
}
addEventListener("keydown", tried(onKey));
$("filter").oninput = drawChoices;
$("confirm").onclick = tried(() => answer({ label: [...ticked] }));
$("none").onclick = tried(() => answer({ label: [] }));
$("skip").onclick = tried(() => answer({ skip: true }));
$("undo").onclick = tried(undo);
$("searching").onsubmit = tried(search);
$("more").onclick = tried(() => pastAnswers($("past").children.length));
$("adding").onsubmit = tried(async () => {
  await ask("classes", { name: $("new-name").value, description: $("new-description").value });
  $("adding").reset();
  await show("classes");
});
$("download").onclick = tried(async () => {
  const href = URL.createObjectURL(await (await send("labels.csv")).blob());
  make("a", { href, download: "labels.csv" }).click();
});

await tried(async () => {
  await refresh();
  present(await ask("next", { who: me }));
  await show("label");
  setInterval(() => refresh().catch(() => {}), 2000);
})();
