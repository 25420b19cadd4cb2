@echo off
rem What shell.c runs as a batch file.
if "%1"=="quit" exit /b 12
echo %~nx0 got %1, %~2 and [%3]; all: %*
if exist "%~dp0shell.exe" echo found beside the script
set OUTER=before
setlocal EnableDelayedExpansion
set "OUTER=inside"
set TOTAL=0
for /l %%n in (1,2,5) do (
    set /a TOTAL+=%%n
    if !TOTAL! gtr 3 (echo !TOTAL! is big) else echo !TOTAL! is small
)
endlocal & set KEPT=%TOTAL%
echo %OUTER% %KEPT% [%TOTAL%] 100%%
for /f "tokens=1,3* delims=," %%a in ("a,b,c,d,e") do echo %%a %%b %%c
for /f "tokens=2" %%w in ('shell 0 captured') do set WORD=%%w
echo %WORD%
call :twice left right
echo returned %ERRORLEVEL%
if errorlevel 3 if not errorlevel 4 echo exactly three
if /i "ABC"=="abc" if defined WORD echo joined ^
line
:next
if "%~1"=="" goto done
echo argument %~1
shift
goto next
:twice
echo %2 %1
exit /b 3
:done
mkdir inner
pushd inner
echo.>made
popd
for /d %%d in (inn*) do echo folder %%d
for /r inner %%f in (m*) do echo file %%~nxf
rmdir /s /q inner
exit /b 4
