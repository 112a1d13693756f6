// Starts `mathflow lsp` in the selected Python environment. All the features are the server's.

const { execFile } = require("node:child_process");
const os = require("node:os");
const path = require("node:path");
const { promisify } = require("node:util");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

// `-P` keeps the workspace off the import path, where a file such as `random.py` would be run in
// the place of a module that the server needs.
const MATHFLOW = ["-P", "-m", "mathflow"];

let client;
let log;
// Restarts take turns, so that no two servers run at once.
let restarting = Promise.resolve();

async function activate(context) {
  log = vscode.window.createOutputChannel("mathflow", { log: true });
  const environments = await pythonEnvironments();
  const restart = () => {
    restarting = restarting
      .then(stop)
      .then(() => start(environments))
      .catch((error) => log.error(error));
    return restarting;
  };
  context.subscriptions.push(
    log,
    vscode.commands.registerCommand("mathflow.restart", restart),
    vscode.workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration("mathflow.python") && restart(),
    ),
  );
  if (environments) {
    context.subscriptions.push(environments.onDidChangeActiveEnvironmentPath(restart));
  }
  await restart();
}

/** The Python extension's view of environments, if that extension is installed and starts. */
async function pythonEnvironments() {
  try {
    return (await vscode.extensions.getExtension("ms-python.python")?.activate())?.environments;
  } catch (error) {
    log.error(error);
    return undefined;
  }
}

async function interpreter(environments, folder) {
  const setting = vscode.workspace.getConfiguration("mathflow", folder).get("python");
  if (setting) {
    const file = setting
      .replace(/^~(?=[\\/])/, os.homedir)
      .replace("${workspaceFolder}", () => folder?.fsPath ?? ".");
    // A bare name is looked up on PATH.
    return path.basename(file) === file ? file : path.resolve(folder?.fsPath ?? "", file);
  }
  const selected = environments?.getActiveEnvironmentPath(folder);
  const resolved = selected && (await environments.resolveEnvironment(selected));
  return resolved?.executable.uri?.fsPath ?? (process.platform === "win32" ? "python" : "python3");
}

async function start(environments) {
  const folder = vscode.workspace.workspaceFolders?.[0]?.uri;
  const python = await interpreter(environments, folder);
  const options = { cwd: folder?.fsPath };
  try {
    await promisify(execFile)(python, [...MATHFLOW, "lsp", "--help"], options);
  } catch (error) {
    log.error(error.message);
    complain(python, error, environments);
    return;
  }
  log.info(`Starting mathflow with ${python}`);
  client = new LanguageClient(
    "mathflow",
    "mathflow",
    { command: python, args: [...MATHFLOW, "lsp"], options },
    {
      documentSelector: [
        { language: "python", scheme: "file" },
        { language: "python", scheme: "untitled" },
        { language: "python", notebook: "jupyter-notebook" },
      ],
      outputChannel: log,
    },
  );
  await client.start();
}

async function complain(python, error, environments) {
  const problem =
    error.code === "ENOENT"
      ? `There is no Python interpreter at ${python}.`
      : `mathflow is not installed for ${python}, or is too old to have a language server.`;
  const choices = {
    ...(environments && { "Select Interpreter": ["python.setInterpreter"] }),
    "Open Setting": ["workbench.action.openSettings", "mathflow.python"],
    "Try Again": ["mathflow.restart"],
  };
  const choice = await vscode.window.showWarningMessage(problem, ...Object.keys(choices));
  if (choice) {
    await vscode.commands.executeCommand(...choices[choice]);
  }
}

async function stop() {
  const running = client;
  client = undefined;
  if (running?.needsStop()) {
    await running.dispose();
  }
}

module.exports = { activate, deactivate: () => restarting.then(stop) };
