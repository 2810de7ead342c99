// The model picker's search finds a model by its title, its name in code, or its family.
window.dashMantineFunctions = Object.assign(window.dashMantineFunctions ?? {}, {
  byModelOrFamily({ options, search }) {
    const words = search.toLowerCase().split(/[^\p{L}\p{N}]+/u);
    const found = (text) => words.every((word) => text.toLowerCase().includes(word));
    return options
      .map(({ group, items }) => ({ group, items: items.filter(({ label, value }) => found(`${group} ${label} ${value}`)) }))
      .filter(({ items }) => items.length);
  },
});
