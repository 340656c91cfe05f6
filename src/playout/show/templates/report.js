(async () => {
  const [table, search, count, more] = ["states", "search", "count", "more"].map(id => document.getElementById(id));
  const page = Number(table.dataset.shown);
  const words = new Intl.Collator(undefined, { numeric: true });
  let columns, order, shown = page;

  // A number must be a whole cell, in the order typed. Any other word may be part of one.
  function matches(row, terms) {
    let from = 0;
    return terms.every(term => {
      if (Number.isNaN(Number(term))) {
        return columns.some(cells => String(cells[row] ?? "").toLowerCase().includes(term));
      }
      from = 1 + columns.findIndex((cells, place) => place >= from && String(cells[row]).split(/[\s:,()]+/).includes(term));
      return from > 0;
    });
  }

  function draw() {
    if (!order) return;
    const terms = search.value.toLowerCase().split(/[\s,()]+/).filter(Boolean);
    const found = terms.length ? order.filter(row => matches(row, terms)) : order;
    const body = document.createElement("tbody");
    for (const row of found.slice(0, shown)) {
      const line = body.insertRow();
      for (const cells of columns) line.insertCell().textContent = cells[row] ?? "–";
    }
    table.tBodies[0].replaceWith(body);
    count.textContent = `${body.rows.length.toLocaleString()} of ${found.length.toLocaleString()} shown`;
    more.hidden = found.length <= shown;
  }

  function sortBy(header) {
    const cells = columns[header.cellIndex], sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of header.parentNode.cells) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    order.sort((a, b) => {
      const x = cells[a], y = cells[b];
      if (x === null || y === null || x === y) return (x === null) - (y === null);
      return sign * (typeof x === "number" && typeof y === "number" ? x - y : words.compare(x, y));
    });
    draw();
  }

  search.addEventListener("input", () => { shown = page; draw(); });
  more.addEventListener("click", () => { shown += 5 * page; draw(); });
  const bytes = Uint8Array.from(atob(table.dataset.packed), letter => letter.charCodeAt(0));
  const unpacked = new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
  for (const header of table.tHead.rows[0].cells) {
    header.addEventListener("click", async () => { await unpacked; sortBy(header); });
  }
  columns = await unpacked;
  order = columns[0].map((_, row) => row);
  draw();
})();
