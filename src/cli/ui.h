/* cli/ui.h: `dowse ui`, which serves the page until it is interrupted. */
#pragma once

int ui_main(int argc, char **argv);
