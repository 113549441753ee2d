"""What any program needs: records, files, tables, threads and progress. It knows no CT."""
