module Plain exposing (..)
next x=x+1
