// Users' text reaches the page only as text nodes and attribute values, through these functions.

const WARNINGS_IN_SIGHT = 2;

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

/**
 * Return a new element. `name` is a tag with any classes, as in "p.note". An attribute whose value is a function
 * becomes a listener for the event of that name.
 */
function el(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  return filled(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(element, ...children) {
  element.replaceChildren();
  return filled(element, {}, children);
}

const spaced = (name) => name.replaceAll("_", " ");
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const unique = (values) => [...new Set(values)];
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const percent = (share) => `${(100 * share).toFixed(3)}%`;
const inSeconds = (time) => `${+time.toFixed(2)} s`;
const naturally = new Intl.Collator("en", { numeric: true }).compare;

const notes = (texts) => texts.map((text) => el("p.note", {}, text));
const smalls = (texts) => texts.map((text) => el("small", {}, text));
const badges = (texts) => texts.map((text) => el("span.badge", {}, text));

function warnings(texts) {
  const items = texts.map((text) => el("li", {}, text));
  if (items.length > WARNINGS_IN_SIGHT + 1) {
    const rest = items.splice(WARNINGS_IN_SIGHT);
    items.push(el("li", {}, el("details", {}, el("summary", {}, `${rest.length} more warnings`), el("ul", {}, rest))));
  }
  return items.length ? el("ul.warning", {}, items) : null;
}

/** Return a labelled drop-down list. Each of the `options` is a pair of a value and its text. */
function choice(label, options, onChange, chosen = options[0][0]) {
  const select = el("select", { change: onChange, "aria-label": label }, options.map(([value, text]) => el("option", { value }, text)));
  select.value = chosen;
  const rename = (texts) => texts.forEach((text, number) => (select.options[number].text = text));
  const showText = (text) => (select.value = options.find((option) => option[1] === text)?.[0] ?? chosen);
  return {
    element: el("label", {}, label, select),
    label,
    rename,
    showText,
    get value() { return select.value; },
    /** The chosen option's first text, which stays the same when the page is made again, or "" for the default. */
    get changedText() { return select.value === String(chosen) ? "" : options[select.selectedIndex][1]; },
  };
}

/** Return a collapsible element. Its content is drawn when it is first opened, since a page can hold thousands. */
function folded(name, summary, draw, isOpen = false) {
  const details = el(name, {}, el("summary", {}, summary));
  const drawOnce = () => details.open && details.children.length === 1 && filled(details, {}, [draw()]);
  details.addEventListener("toggle", drawOnce);
  details.open = isOpen;
  drawOnce();
  return details;
}
