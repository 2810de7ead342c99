document.addEventListener("scene-drawn", ({ detail }) => {
  if (detail.tab === "participants" && detail.study) import("/assets/scripts/roster.mjs").then(({ showRoster }) => showRoster(detail.study));
});
