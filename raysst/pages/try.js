// The server's own page: one text in, and its classes out.

import { $, ask, complain, make, tried } from "./page.js";

const percent = (score) => `${(100 * score).toFixed(1)}%`;

function show([first, ...others]) {
  const line = (name, value) => value && make("p", {}, `${name}: `, make("b", {}, value));
  const summary = make(
    "div",
    { className: "card" },
    line("Answer", first.predicted?.join(", ") ?? first.label),
    first.predicted ? "" : line("Confidence", percent(first.score)),
    line("Expected level", first.expected?.toFixed(2)),
    line("Deciding words", first.because),
  );
  const bars = [first, ...others].map(({ label, score }) =>
    make("label", { className: "listed" }, `${label}: ${percent(score)}`, make("meter", { value: score })),
  );
  $("answer").replaceChildren(summary, ...bars);
}

tried(async () => {
  const { labels, columns } = await ask("model");
  const boxes = columns.map((name) => make("textarea", { name, rows: 4, dir: "auto" }));
  $("columns").append(...boxes.map((box) => make("label", { className: "listed" }, box.name, box)));
  $("classes").textContent = `The classes: ${labels.join(", ")}.`;
  $("question").hidden = false;
  $("question").onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("question").requestSubmit();
  };
  $("question").onsubmit = tried(async () => {
    $("answer").replaceChildren();
    const inputs = Object.fromEntries(boxes.map((box) => [box.name, box.value]));
    const [scores] = await ask("./", { inputs, parameters: { explain: true } });
    complain("");
    show(scores);
  });
  boxes[0].focus();
})();
