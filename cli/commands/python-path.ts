import { Command } from "commander";
import { packagePath } from "../../common/versions.js";

export const pythonPathCommand = new Command("python-path")
  .description("print the folder of the Python package, for pip install or PYTHONPATH")
  .action(() => console.log(packagePath("clients/python")));
