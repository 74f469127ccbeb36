// Needs script, from util-linux. test/long has the other shells.
import { testCompletion } from "../../support/completion.js";

testCompletion("bash", "offramp.bash", `echo 'PS1="ready>"; . ./offramp.bash' >rc; exec bash --rcfile rc`);
