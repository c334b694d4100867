// These functions draw a searchable list. Only its first rows are drawn, so it stays fast with thousands of items.

const ROWS_AT_A_TIME = 20;

/** Return a test for a query. A number must match a whole number, such as an id. Other words match any substring. */
function searchFor(query) {
  const tests = query.normalize().toLowerCase().split(/\s+/).filter(Boolean).map((word) => {
    if (!/^\d+$/.test(word)) return (found) => found.text.includes(word) || found.files.includes(word);
    const whole = new RegExp(`(?<!\\d)0*${word}(?!\\d)`);
    return (found) => whole.test(found.text);
  });
  return (found) => tests.every((test) => test(found));
}

/**
 * Return a searchable list's element, and a function that redraws it. `controls(redraw)` makes the filters,
 * `arrange(items)` returns the rows for the items that match the search, and `draw(row, isFirst)` draws one row.
 */
function listPart({ items, noun, words, controls, arrange, draw }) {
  const lower = (text) => text.normalize().toLowerCase();
  const index = items.map(words).map(({ text, files = "" }) => ({ text: lower(text), files: lower(files) }));
  const search = el("input", { type: "search", input: redraw });
  const status = el("p.note", { role: "status" });
  const list = el("div.list");
  const more = el("button.more", { type: "button", click: showMore }, "Show more");
  const filters = controls(redraw).filter(Boolean).map((control) => control.element);
  let rows = [];

  function extend() {
    const shown = list.children.length;
    filled(list, {}, rows.slice(shown, shown + ROWS_AT_A_TIME).map((row, number) => draw(row, shown + number === 0)));
    const cut = list.children.length < rows.length;
    more.hidden = !cut;
    status.textContent = `${rows.length} of ${counted(items.length, noun)}${cut ? `; the first ${list.children.length} are shown` : ""}.`;
  }

  function showMore() {
    const shown = list.children.length;
    extend();
    list.children[shown].querySelector("summary").focus();
  }

  function redraw() {
    const matches = searchFor(search.value);
    rows = arrange(items.filter((_, number) => matches(index[number])), search.value.trim());
    fill(list);
    extend();
  }

  redraw();
  const element = el("section.card.browser", {}, el("div.controls", {}, el("label.search", {}, "Search", search), filters), status, list, more);
  return { element, redraw };
}

/** Return the rows sorted by value. Rows without a value come last, in either direction. */
function byValue(rows, value, sign) {
  const valued = rows.map((row) => [value(row), row]);
  valued.sort(([a], [b]) => (Number.isFinite(a) && Number.isFinite(b) ? sign * (a - b) : Number.isFinite(b) - Number.isFinite(a)));
  return valued.map(([, row]) => row);
}
