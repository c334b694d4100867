// The top of a section shows each score, which model or run is best, and whether the gaps from a chosen one are real.

const WAYS = { higher: "↑ higher is better", lower: "↓ lower is better", null: "neither way is better" };

function gapCell(gap) {
  if (!gap) return el("td.gap");
  const verdict = el(gap.tone ? `span.verdict.${gap.tone}` : "span.verdict", {}, gap.verdict);
  return el("td.gap", {}, el("span.difference", {}, gap.difference), " ", verdict, smalls(gap.small));
}

function scoreCard(card, names, chosen, versus) {
  const gap = (place) => (place === chosen ? el("td.gap.note", {}, "chosen") : gapCell(versus[place]?.gaps[card.name]));
  const row = (name, cell, last) => el("tr", {}, el("th", { scope: "row" }, name), valueCell(cell), versus && last());
  return el("section.card.score", { "data-score": card.name },
    el("h3", {}, spaced(card.name), " ", el("span.way", {}, WAYS[card.better])),
    card.meaning && el("p.note", {}, `${card.meaning}.`),
    el("table", {}, el("tbody", {},
      card.cells.map((cell, place) => row(names[place], cell, () => gap(place))),
      card.baselines.map(([name, cell]) => row(name, cell, () => el("td"))),
    )),
    warnings(card.warnings),
  );
}

/** Return the score cards and comparisons. `onChoice` gets the index of the model or run that the reader chooses. */
function answerPart(answer, onChoice = () => {}) {
  const places = Object.keys(answer.versus);
  const summaries = el("div.summaries");
  const cards = el("div.grid");
  const chooser = places.length ? choice("Gaps from", places.map((place) => [place, answer.names[place]]), changed) : null;

  function draw() {
    const chosen = chooser ? Number(chooser.value) : null;
    const versus = answer.versus[chosen];
    fill(summaries, Object.entries(versus ?? {}).map(([place, found]) =>
      el("div", {}, el("p", {}, el("b", {}, answer.names[place]), ` beside ${answer.names[chosen]}: ${found.summary}`), warnings(found.warnings)),
    ));
    fill(cards, answer.cards.map((card) => scoreCard(card, answer.names, chosen, versus)));
  }

  function changed() {
    draw();
    onChoice(Number(chooser.value));
  }

  draw();
  const top = [chooser && el("div.controls", {}, chooser.element), chooser && summaries, warnings(answer.warnings), ...notes(answer.notes)];
  return el("div.answer", {}, top.some(Boolean) && el("section.card", {}, top), cards);
}
