const byId = (id) => document.getElementById(id);
const bytesOf = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

function add(parent, tag, attributes = {}, text = "") {
  const inSvg = parent instanceof SVGElement;
  const element = inSvg ? document.createElementNS(parent.namespaceURI, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function hatching(svg) {
  const id = `${svg.id}-hatch`;
  const pattern = add(svg, "pattern", { id, width: 14, height: 14, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" });
  add(pattern, "path", { d: "M7 0V14", stroke: "#596169", "stroke-opacity": 0.7, "stroke-width": 1.8 });
  return `url(#${id})`;
}

// A saved page outlives its seasons.
for (const notice of document.querySelectorAll("[data-ends]")) {
  if (notice.dataset.ends < new Date().toISOString().slice(0, 7)) notice.hidden = false;
}

for (const table of document.querySelectorAll("table.sortable")) {
  const headings = [...table.tHead.lastElementChild.cells];
  headings.forEach((heading, column) => {
    // Chromium does not repeat a printed table's heading if it holds a real button.
    const button = Object.assign(document.createElement("span"), { tabIndex: 0, className: "sort" });
    button.setAttribute("role", "button");
    button.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      button.click();
    });
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const was = heading.getAttribute("aria-sort");
      const falling = was ? was === "ascending" : column > 0;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", falling ? "descending" : "ascending");
      const body = table.tBodies[0];
      table.classList.remove("grouped"); // a sorted list runs across the groups
      body.querySelectorAll(".group").forEach((row) => row.remove());
      const rows = [...body.rows].filter((row) => !row.classList.contains("total"));
      const keys = new Map(rows.map((row) => {
        const cell = row.cells[column];
        return [row, (cell.dataset.value ?? cell.textContent).trim()];
      }));
      rows.sort((one, other) => {
        const a = keys.get(one), b = keys.get(other);
        if (!a || !b) return !a - !b; // blanks go last either way
        const order = isNaN(a - b) ? a.localeCompare(b, undefined, { numeric: true }) : a - b;
        return falling ? -order : order;
      });
      body.append(...rows);
      table.parentElement.scrollTop = 0;
    });
  });
}
