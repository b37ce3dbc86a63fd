<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
  <url><loc>https://shop.example/products/hat</loc></url>
  <url><loc>https://shop.example/products/boots</loc></url>
  <url><loc>https://shop.example/products/coming-soon</loc></url>
</urlset>
