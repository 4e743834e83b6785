// Read a JSON list of simulations, and print iam-simulate's verdict on each. It works offline.
const { readFileSync } = require("node:fs");
const { runSimulation } = require("@cloud-copilot/iam-simulate");

async function verdict(simulation) {
  const response = await runSimulation(simulation, {});
  if (response.resultType === "error") {
    throw new Error(JSON.stringify([simulation.request, response.errors]));
  }
  return response.overallResult;
}

const simulations = JSON.parse(readFileSync(0, "utf8"));
Promise.all(simulations.map(verdict)).then((verdicts) => console.log(JSON.stringify(verdicts)));
