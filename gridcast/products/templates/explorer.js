(() => {
  const data = JSON.parse(byId("explorer-data").textContent);
  const svg = byId("map");
  const viewCount = data.outlooks[0].views.length;
  const perModel = viewCount + 1; // the last row says whether skill is shown
  const figures = data.outlooks.map(({ figures }) => new Int16Array(bytesOf(figures).buffer));
  const chosen = (id) => byId(id).selectedIndex;
  const packed = (model, row, cell) => figures[chosen("season")][(model * perModel + row) * data.cells + cell];
  const figure = (...where) => {
    const value = packed(...where);
    return value === data.missing ? null : Math.floor(value / data.classes);
  };
  const judged = (cell) => figure(data.models.length, 0, cell) > 0;
  const skilful = (cell) => figure(chosen("model"), viewCount, cell) > 0;

  const box = (left, top, right, bottom) => `M${left} ${top}H${right}V${bottom}H${left}Z`;
  const radius = Math.max(6, Math.min(18, 120 / Math.sqrt(data.cells)));
  const dot = ([x, y]) => `M${x - radius} ${y}a${radius} ${radius} 0 1 0 0-.01Z`;
  const slot = (cell) => [4, 4 + 52 * cell];
  const paths = {
    grid: () => data.boxes.map((corners) => box(...corners)),
    points: () => data.points.map(dot),
    zones: () => data.paths,
    list: () => data.names.map((_, cell) => { const [x, y] = slot(cell); return box(x, y, x + 56, y + 42); }),
  }[data.kind]();

  svg.setAttribute("viewBox", `0 0 1000 ${data.height ?? 52 * data.cells}`);
  const line = (d, stroke, width) => add(svg, "path", { d, stroke, "stroke-width": width, class: "line" });
  if (data.kind === "list") {
    data.names.forEach((name, cell) => {
      const [x, y] = slot(cell);
      add(svg, "text", { x: x + 66, y: y + 33, "data-cell": cell }, name.length > 42 ? `${name.slice(0, 41)}…` : name);
    });
  } else {
    svg.style.background = data.sea;
    add(svg, "path", { d: data.land, fill: data.earth });
    if (data.borders && data.outline) line(data.land, "#a9adb0", 0.6);
    add(svg, "path", { d: data.region || data.outline, fill: data.kind === "grid" ? data.colours.none : "#e0dfda" });
  }
  const layer = add(svg, "g", { class: data.kind });
  if (data.kind === "grid" && data.outline) {
    add(add(svg, "clipPath", { id: "inside" }), "path", { d: data.region || data.outline });
    layer.setAttribute("clip-path", "url(#inside)");
  }
  const shapes = paths.map((d, cell) => add(layer, "path", { d, "data-cell": cell }));
  const hatched = add(layer, "path", { fill: hatching(svg), class: "over" });
  if (data.kind !== "list") {
    if (data.borders && !data.outline) line(data.land, "#5b6670", 0.6);
    if (data.kind === "grid") line([...document.querySelectorAll("#zone-map [data-zone]")].map((zone) => zone.getAttribute("d")).join(""), "#3c444c", 0.6);
    line(data.outline, "#1f2933", 1.2);
  }
  const cursor = line("", "#0b4f8a", 3);
  let current = null;

  const written = (view, value) => {
    if (value === null) return "–";
    if (view.normal) return value < 1 ? "<1%" : value > 99 ? ">99%" : `${value}%`;
    return (value / 100).toFixed(2).replace("-", "−");
  };
  const place = (cell) => {
    if (data.names) return data.names[cell];
    const [lat, lon] = data.degrees[cell];
    return `${Math.abs(lat)}°${lat < 0 ? "S" : "N"}, ${Math.abs(lon)}°${lon < 0 ? "W" : "E"}`;
  };

  function describe() {
    const panel = byId("cell");
    panel.replaceChildren();
    if (current === null) return add(panel, "p", { class: "note" }, "Click or tap the map for the figures of one place.");
    cursor.setAttribute("d", paths[current]);
    add(panel, "h3", {}, place(current));
    add(panel, "p", { class: "note" }, `${byId("season").value} · ${byId("model").value}`);
    const table = add(panel, "table");
    data.outlooks[chosen("season")].views.forEach((view, row) => {
      const cells = add(table, "tr");
      const heading = add(cells, "th", { scope: "row" }, view.name);
      if (view.normal) add(heading, "div", { class: "note" }, `Normal: ${view.normal}`);
      add(cells, "td", {}, written(view, figure(chosen("model"), row, current)));
    });
    const verdict = skilful(current) ? "This model has shown skill here." : "This model has shown no skill here.";
    add(panel, "p", {}, judged(current) ? verdict : "Not judged: this place is left out of the areas and scores.");
  }

  function paint() {
    const view = data.outlooks[chosen("season")].views[chosen("view")];
    const unskilled = [];
    byId("map-title").textContent = `${byId("season").value}: ${view.name} (${byId("model").value})`;
    shapes.forEach((shape, cell) => {
      const value = figure(chosen("model"), chosen("view"), cell);
      const colour = view.colours[packed(chosen("model"), chosen("view"), cell) - value * data.classes];
      shape.setAttribute("fill", value === null ? data.colours.none : judged(cell) ? colour : data.colours.unjudged);
      if (value !== null && judged(cell) && !skilful(cell)) unskilled.push(paths[cell]);
    });
    hatched.setAttribute("d", unskilled.join(""));
    byId("key").replaceChildren();
    view.colours.forEach((colour, step) => {
      const swatch = add(byId("key"), "div");
      swatch.style.background = colour;
      add(swatch, "span", {}, view.ticks[step] ?? "");
    });
    describe();
  }

  const names = (items) => items.map((item) => item.name);
  for (const [id, options] of [["season", names(data.outlooks)], ["model", data.models], ["view", names(data.outlooks[0].views)]]) {
    for (const option of options) add(byId(id), "option", {}, option);
    byId(id).addEventListener("change", paint);
  }
  svg.addEventListener("click", ({ target }) => {
    if (target.dataset.cell === undefined) return;
    current = Number(target.dataset.cell);
    describe();
    byId("cell").scrollIntoView({ block: "nearest" });
  });
  let centres;
  svg.addEventListener("keydown", (event) => {
    const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!way || !data.cells) return;
    event.preventDefault();
    centres ??= shapes.map((shape) => shape.getBBox()).map((b) => [b.x + b.width / 2, b.y + b.height / 2]);
    const [x, y] = centres[(current ??= data.cells >> 1)];
    let nearest = Infinity;
    centres.forEach(([u, v], cell) => {
      const ahead = (u - x) * way[0] + (v - y) * way[1];
      const cost = ahead + 3 * Math.abs((u - x) * way[1] + (v - y) * way[0]);
      if (ahead > 0.5 && cost < nearest) [nearest, current] = [cost, cell];
    });
    describe();
  });
  addEventListener("pageshow", paint); // a browser may bring back the earlier choices
  paint();
  byId("explore").hidden = false;
})();
