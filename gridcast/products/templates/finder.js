(() => {
  const data = JSON.parse(byId("finder-data").textContent);
  const view = byId("zone"), map = byId("zone-map"), BLANK = 255;
  const coded = ([texts, codes], zone) => texts[codes[zone]];
  const label = (zone) => (zone ? data.zones[zone] : data.whole);
  const link = (zone) => `#zone=${encodeURIComponent(data.zones[zone])}`;
  const simple = (text) => text.normalize("NFD").replace(/[\p{M}\p{P}\s]/gu, "").toLowerCase();

  function legend(parent, entries) {
    for (const [name, colour] of entries) {
      const entry = add(parent, "span");
      add(entry, "i", { class: "swatch", style: `background:${colour}` });
      entry.append(name);
    }
  }

  function facts(parent, columns, zone) {
    const table = add(parent, "table");
    for (const [heading, ...column] of columns) {
      if (!coded(column, zone)) continue;
      const row = add(table, "tr");
      add(row, "th", { scope: "row" }, heading);
      add(row, "td", {}, coded(column, zone));
    }
  }

  const own = (years, zone) => bytesOf(years.bytes).subarray(zone * years.count, (zone + 1) * years.count);

  function chart(parent, title, years, zone, colour, marks) {
    const values = own(years, zone);
    const top = marks && [...values, ...marks].every((value) => value <= 50 || value === BLANK) ? 50 : 100;
    title = title.replace("100%", `${top}%`);
    add(parent, "p", { class: "note" }, values.length ? title : "To keep this page small, these years are only in the CSV files.");
    if (!values.length) return false;
    const bars = add(parent, "div", { class: "years", role: "img", "aria-label": title });
    values.forEach((value, year) => {
      const slot = add(bars, "span");
      if (value === BLANK) return;
      slot.title = `${years.first + year}: ${value}%`;
      add(slot, "i", { style: `height:${Math.max((100 * value) / top, marks ? 3 : 0)}%;background:${colour(year)}` });
      if (marks && marks[year] !== BLANK) add(slot, "b", { style: `bottom:${(100 * marks[year]) / top}%` });
    });
    const ends = add(parent, "p", { class: "note ends" });
    for (const share of [0, 0.5, 1]) add(ends, "span", {}, years.first + Math.round(share * (years.count - 1)));
    return true;
  }

  function skilful(outlook, zone) {
    const verdict = outlook.main.find(([heading]) => heading === "Skill shown");
    return verdict ? coded(verdict.slice(1), zone) === "yes" : outlook.skilful;
  }

  function season(outlook, zone) {
    add(view, "h4", { dir: "auto" }, `${outlook.name}: ${outlook.timing}`);
    const lean = data.leans[outlook.lean[zone]];
    const said = !lean ? "No forecast could be made." : `Drought: ${lean}${lean.includes("normal") ? "" : " than normal"}.`;
    add(add(view, "p"), "strong", {}, said + (lean && !skilful(outlook, zone) ? " No skill is shown here, so give this little weight." : ""));
    const columns = add(view, "div", { class: "columns" });
    facts(add(columns, "div"), [...outlook.main, ...outlook.more], zone);
    const charts = add(columns, "div"), { history, trigger } = outlook;
    const what = data.places ? "The years in which this season was a drought" : "The share in drought in this season each year, from 0 to 100%";
    if (history && !chart(charts, what, history, zone, () => "#dd5129")) return;
    if (!trigger) return;
    const outcomes = own(trigger.outcome, zone);
    const colour = (year) => data.outcomes[outcomes[year]]?.[1] ?? data.colours.at(-1);
    const title = "The trigger in past years: the chance given, from 0 to 100%. It was met where a bar reaches the line";
    chart(charts, title, trigger.chance, zone, colour, own(trigger.threshold, zone));
    legend(add(charts, "p", { class: "note legend" }), [...data.outcomes].reverse());
  }

  function show() {
    const asked = data.zones.indexOf(new URLSearchParams(location.hash.slice(1)).get("zone"));
    const zone = asked < 0 && data.zones.length === 1 ? 0 : asked;
    if (zone < 0) return;
    view.replaceChildren();
    add(view, "h3", { dir: "auto" }, [label(zone), coded(data.groups, zone)].filter(Boolean).join(", "));
    const tools = add(view, "p", { class: "note screen" });
    add(tools, "a", { href: link(zone) }, "Link to this view");
    add(tools, "button", {}, "Print it").addEventListener("click", () => {
      document.body.classList.add("one-zone");
      print();
    });
    for (const outlook of data.outlooks) season(outlook, zone);
    if (data.conditions.length) {
      add(view, "h4", {}, "Conditions now");
      facts(add(add(view, "div", { class: "columns" }), "div"), data.conditions, zone);
    }
    shapes.forEach((shape, number) => shape.classList.toggle("chosen", number === zone));
    if (map) hatched.before(shapes[zone]); // on top, so that its whole outline shows
    view.hidden = byId("zone-note").hidden = false;
    if (asked < 0) return;
    view.focus({ preventScroll: true });
    view.scrollIntoView();
  }

  const go = (zone) => (location.hash === link(zone) ? show() : (location.hash = link(zone)));
  if (data.land) add(map, "path", { d: data.land, fill: "#efeeea", "pointer-events": "none" });
  const shapes = (data.paths ?? []).map((d, zone) => {
    const shape = add(map, "path", { d, "data-zone": zone });
    add(shape, "title", {}, label(zone));
    shape.addEventListener("click", () => go(zone));
    return shape;
  });
  const hatched = map && add(map, "g", { fill: hatching(map), stroke: "none", "pointer-events": "none" });
  function paint() {
    if (!map) return;
    const outlook = data.outlooks[byId("find-season").selectedIndex];
    shapes.forEach((shape, zone) => shape.setAttribute("fill", data.colours.at(outlook.lean[zone])));
    hatched.replaceChildren();
    add(hatched, "path", { d: data.paths.filter((_, zone) => !skilful(outlook, zone)).join("") });
  }
  for (const { name } of data.outlooks) add(byId("find-season"), "option", {}, name);
  byId("find-season").addEventListener("change", paint);
  if (map) {
    byId("zone-key").append("Hatched: no skill shown. Drought: ");
    legend(byId("zone-key"), data.leans.map((name, step) => [name !== data.leans[step - 1] ? name : data.leans[step + 1] ? "more still" : "most", data.colours[step]]));
  }

  // Whole names come first, then parts of names, then every zone of a matching group.
  function matches() {
    const typed = simple(byId("search").value), zones = typed ? [...data.zones.keys()] : [];
    return [...new Set([
      ...zones.filter((zone) => simple(label(zone)) === typed),
      ...zones.filter((zone) => simple(label(zone)).includes(typed)),
      ...zones.filter((zone) => simple(coded(data.groups, zone)).includes(typed)),
    ])];
  }
  byId("search").addEventListener("input", () => {
    const found = matches(), list = byId("matches");
    list.replaceChildren(found.length || !byId("search").value ? "" : "Nothing has that name.");
    for (const zone of found.slice(0, 50)) add(list, "a", { href: link(zone), dir: "auto" }, label(zone));
  });
  byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && matches().length && go(matches()[0]));
  document.addEventListener("click", ({ target }) => target.hash && target.hash === location.hash && setTimeout(show));
  addEventListener("afterprint", () => document.body.classList.remove("one-zone"));
  addEventListener("hashchange", show);
  addEventListener("pageshow", () => { paint(); show(); });
  byId("find").hidden = false;
})();
