const page = JSON.parse(document.getElementById("data").textContent);
const sections = [
  ...(page.quality ? qualitySections(page.quality) : []),
  ...page.studies.map((tables) => ["People's votes", tables.map(tableCard)]),
  ...page.grounding.map(groundingSection),
  page.run_warnings.length > 0 && ["The last command's warnings", warnings(page.run_warnings)],
].filter(Boolean);

fill(document.querySelector("nav"), sections.map(([title], number) => {
  // Following the link itself would replace the searches that the address holds.
  const click = (event) => {
    event.preventDefault();
    document.getElementById(`part${number}`).scrollIntoView();
  };
  return el("a", { href: `#part${number}`, click }, title);
}));
fill(document.querySelector("main"),
  warnings(page.warnings),
  sections.map(([title, content], number) => el("section", { id: `part${number}` }, el("h2", {}, title), content)),
);
relayTables(false);

addEventListener("beforeprint", () => {
  for (const rest of document.querySelectorAll(".warning details, .fold")) rest.open = true;
  relayTables(true);
});
addEventListener("afterprint", () => relayTables(false));
matchMedia("print").addEventListener("change", (event) => relayTables(event.matches));
