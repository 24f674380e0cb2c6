-- No table here changes. The version does, so that the last release refuses the directory as it starts.
SELECT 1;
