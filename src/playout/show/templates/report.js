// A table that is too wide is stacked, since scrolling it sideways would cut its numbers.
function fit(table) {
  table.classList.remove("stacked");
  const section = table.closest(".wide");
  section?.style.setProperty("--needed", "0px");
  section?.style.setProperty("--needed", `${table.offsetWidth + 20}px`);
  table.classList.toggle("stacked", table.offsetWidth > table.parentNode.clientWidth);
}
const fitAll = () => document.querySelectorAll("table").forEach(fit);
addEventListener("resize", fitAll);
addEventListener("toggle", fitAll, true);
fitAll();

for (const button of document.querySelectorAll(".copy")) {
  button.addEventListener("click", async () => {
    const code = button.previousElementSibling;
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected; now copy it";
    }
  });
}

(async () => {
  const [table, form, count, more] = ["states", "filters", "count", "more"].map(id => document.getElementById(id));
  if (!table) return;
  const page = Number(table.dataset.shown), parts = Number(table.dataset.parts);
  const headers = [...table.tHead.rows[0].cells];
  const words = new Intl.Collator(undefined, { numeric: true });
  const differ = headers.findIndex(header => header.textContent === "actions differ");
  let columns, ranks, order, shown = page;

  // A column of few values gets a list of them. Any other gets a box to type in.
  function addFilter(cells, place) {
    const values = [...new Set(cells)].filter(cell => cell !== null);
    const label = form.appendChild(document.createElement("label"));
    const isListed = !(place in ranks) && headers[place].textContent !== "visits" && values.length <= 40;
    const field = document.createElement(isListed ? "select" : "input");
    if (isListed) {
      field.append(new Option("all", ""), ...values.map(String).sort(words.compare).map(one => new Option(one, one)));
    } else {
      field.placeholder = typeof values[0] === "string" ? "any part" : "5, <5, >5";
    }
    field.ariaLabel = `Filter by ${headers[place].textContent}`;
    label.append(headers[place].textContent, field);
  }

  function testOf(field) {
    const text = field.value.trim().toLowerCase(), [, sign, figure] = text.match(/^([<>]?=?)\s*(.*)$/s);
    if (field.tagName === "SELECT") return cell => String(cell) === field.value;
    const limit = Number(figure);
    return cell => typeof cell === "number"
      ? (sign[0] === "<" && cell < limit) || (sign[0] === ">" && cell > limit) || (cell === limit && !/^[<>]$/.test(sign))
      : cell !== null && cell.toLowerCase().includes(text);
  }

  function draw() {
    let found = order;
    [...form.elements].forEach((field, place) => {
      const passes = field.value.trim() && testOf(field);
      if (passes) found = found.filter(row => passes(columns[place][row]));
    });
    const body = document.createElement("tbody");
    for (const row of found.slice(0, shown)) {
      const line = body.insertRow();
      line.classList.toggle("differs", columns[differ]?.[row] === "yes");
      columns.forEach((cells, place) => {
        const cell = line.insertCell();
        cell.textContent = cells[row] ?? "–";
        cell.dataset.name = headers[place].textContent;
        cell.className = place < parts ? "part" : "";
      });
    }
    table.tBodies[0].replaceWith(body);
    count.textContent = `${body.rows.length.toLocaleString()} of ${found.length.toLocaleString()} shown`;
    more.hidden = found.length <= shown;
    fit(table);
  }

  function restart() {
    shown = page;
    draw();
    table.parentNode.scrollTop = 0;
  }

  function sortBy(header) {
    const cells = columns[header.cellIndex], keys = ranks[header.cellIndex] ?? cells;
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of headers) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    order.sort((a, b) => {
      if (cells[a] === null || cells[b] === null) return (cells[a] === null) - (cells[b] === null);
      const x = keys[a], y = keys[b];
      return sign * (typeof x === "number" && typeof y === "number" ? x - y : words.compare(x, y));
    });
    restart();
  }

  const bytes = Uint8Array.from(atob(table.dataset.packed), letter => letter.charCodeAt(0));
  const ready = new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json().then(data => {
    [columns, ranks] = data;
    order = columns[0].map((_, row) => row);
    columns.forEach(addFilter);
    draw();
  });
  form.addEventListener("input", restart);
  form.addEventListener("submit", event => event.preventDefault());
  addEventListener("pageshow", () => ready.then(draw));  // After Back, the rows follow the filters.
  more.addEventListener("click", () => { shown += 5 * page; draw(); });
  for (const header of headers) header.addEventListener("click", () => ready.then(() => sortBy(header)));
})();
