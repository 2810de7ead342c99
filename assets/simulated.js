// The Recover tab's two buttons: save the simulated data, or open them in place of the real ones.
document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-simulated]");
  if (!button) return;
  const { byId, setProps } = await import("/assets/scripts/dom.mjs");
  const { tell } = await import("/assets/scripts/events.mjs");
  const { download } = await import("/assets/scripts/sharing/parts.mjs");
  const { takeSnapshot } = await import("/assets/scripts/snapshot.mjs");
  const question = { settings: takeSnapshot().settings, fit: button.dataset.simulated === "fit" };
  const problem = byId("simulated-error");
  button.disabled = true;
  try {
    const response = await fetch("/api/simulated", { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(question) });
    const isFile = response.headers.get("Content-Type").startsWith("text/csv");
    const { error = "", changes } = isFile ? {} : await response.json();
    problem.textContent = error;
    if (isFile) {
      download("simulated.csv", await response.blob());
    } else if (changes) {
      tell({ changes });
      setProps("tabs", { value: changes.study.by ? "participants" : "explore" });
    }
  } catch {
    problem.textContent = "The server did not answer. Try again.";
  } finally {
    button.disabled = false;
  }
});
