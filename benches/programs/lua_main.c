// Runs `SCRIPT ARGUMENT`: the lua-src package has the library but not the stand-alone interpreter.
#include "lauxlib.h"
#include "lualib.h"

int main(int count, char **arguments) {
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    lua_newtable(lua);
    lua_pushstring(lua, arguments[count - 1]);
    lua_rawseti(lua, -2, 1);
    lua_setglobal(lua, "arg");
    return luaL_dofile(lua, arguments[1]);
}
