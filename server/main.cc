// lodrt-serve: serves saved models over HTTP. docs/server.md is its manual.

#include "server/serve.h"

int main(int argc, char** argv) { return lodrt::server::Serve({argv + 1, argv + argc}); }
