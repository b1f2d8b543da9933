"use strict";
// Nothing is decided here. A case's `reach` is the number of slider steps, from the most lenient, under
// which Python found that it passes.
const PAGE = 25;
const one = (selector, within = document) => within.querySelector(selector);
const every = (selector, within = document) => [...within.querySelectorAll(selector)];
const { methods, columns } = JSON.parse(one("#data").textContent);
const cards = every("#list > details");
const texts = cards.map((card) => every(".ek-id, .ek-question, p, dd, code, .ek-status + td, .ek-tags b", card).map((e) => e.textContent).join("\n").toLowerCase());
const form = one("form");
let shown = PAGE;

function statusOf(method, n) {
  if (method.step === method.saved || method.reach[n] === null) return method.statuses[n];
  return method.step < method.reach[n] ? "pass" : "fail";
}

function filter() {
  const { method, status, change, text } = form.elements;
  const chosen = method.value ? [methods[method.value]] : methods;
  const values = every("[data-column]").map((select) => select.value);
  const fits = (m, n) =>
    (status.value ? statusOf(m, n) === status.value : !method.value || m.statuses[n] !== "skipped") &&
    (!change?.value || m.changes?.[n] === change.value);
  let count = 0;
  cards.forEach((card, n) => {
    card.hidden = !(
      chosen.some((m) => fits(m, n)) &&
      values.every((value, c) => !value || value === `=${columns[c][n]}`) &&
      texts[n].includes(text.value.trim().toLowerCase())
    );
    card.classList.toggle("later", !card.hidden && ++count > shown);
  });
  const total = cards.length.toLocaleString("en");
  one("#count").textContent = `${count.toLocaleString("en")} of ${total} listed cases, most failures first.`;
  one("#more").hidden = count <= shown;
}

function showFigures(method, part) {
  const figures = method.steps[method.step];
  for (const element of every("[data-figure]", part)) element.textContent = figures[element.dataset.figure];
  const [low, rate, high] = figures.track;
  one(".ek-track i", part)?.setAttribute("style", `left:${low}%;right:${100 - high}%`);
  one(".ek-track b", part)?.setAttribute("style", `left:${rate}%`);
  one("input", part)?.setAttribute("aria-valuetext", figures.rule);
  one(".histogram", part)?.style.setProperty("--line", `${method.lines[method.step]}%`);
  every(".bar", part).forEach((bar, n) => {
    const counts = { pass: 0, fail: 0 };
    for (const [reach, cases] of method.stacks[n]) counts[method.step < reach ? "pass" : "fail"] += cases;
    for (const status in counts) one(`.ek-${status}`, bar).style.flex = counts[status];
  });
}

function badge(status, text) {
  return Object.assign(document.createElement("span"), { className: `ek-badge ek-${status}`, textContent: text });
}

function showVerdict(method, card, n) {
  const status = statusOf(method, n);
  const applied = methods.filter((m) => m.statuses[n] !== "skipped");
  one(".ek-marks", card).replaceChildren(...applied.map((m) => badge(statusOf(m, n), m.name)));
  const row = every("tr[data-method], dt[class]", card)[applied.indexOf(method)];
  const cell = every(".ek-status", row).at(-1);
  if (cell) one(".ek-badge", cell).replaceWith(badge(status, status));
  else row.className = `ek-${status}`;
  (cell ?? row).classList.toggle("flipped", status !== method.statuses[n]);
}

function showCode() {
  const tuned = methods.filter((m) => m.step !== m.saved);
  const rule = (m) =>
    /^[a-z_]\w*$/i.test(m.name) ? `${m.name}=${m.steps[m.step].code}` : `**{${JSON.stringify(m.name)}: ${m.steps[m.step].code}}`;
  one("#tuned").hidden = !tuned.length;
  one("#tuned code").textContent = `results.with_rules(${tuned.map(rule).join(", ")})`;
}

methods.forEach((method, n) => {
  method.step = method.saved;
  const slider = one(`[data-panel="${n}"] input`);
  if (!slider) return;
  const move = () => {
    const before = cards.map((_, c) => statusOf(method, c));
    method.step = slider.valueAsNumber;
    for (const part of every(`[data-panel="${n}"]`)) showFigures(method, part);
    cards.forEach((card, c) => statusOf(method, c) !== before[c] && showVerdict(method, card, c));
    showCode();
    filter();
  };
  slider.hidden = false;
  slider.addEventListener("input", move);
  one("#tuned button").addEventListener("click", () => {
    slider.value = method.saved;
    move();
  });
});

form.hidden = one("#open").hidden = false;
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", () => {
  shown = PAGE;
  filter();
});
one("#more").addEventListener("click", () => {
  shown *= 4;
  filter();
});
one("#open").addEventListener("click", ({ target }) => {
  const opening = target.textContent === "Open all";
  for (const card of cards) card.open = opening;
  target.textContent = opening ? "Close all" : "Open all";
});
filter();
